package registry

import (
	"errors"
	"reflect"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
)

// CheckClient refuses a client that would write in one etcd namespace and watch in another.
// A node would then never see its own registration, and wait for ever.
func CheckClient(client *clientv3.Client) error {
	kv, watcher := reflect.TypeOf(client.KV), reflect.TypeOf(client.Watcher)
	if kv == reflect.TypeOf(namespace.NewKV(nil, "")) && watcher == reflect.TypeOf(clientv3.NewWatchFromWatchClient(nil, nil)) {
		return errors.New("the etcd client's KV is wrapped in a namespace and its Watcher is not; wrap that with namespace.NewWatcher")
	}
	return nil
}

// logsIn reports whether the client logs in for each stream that it opens.
func (s *Store) logsIn() bool {
	return s.client.Username != "" && s.client.Password != "" && s.client.ActiveConnection() != nil
}

// endpoints counts the client's endpoints. A client inside an embedded etcd has none, and must not be asked.
func (s *Store) endpoints() int {
	if s.client.ActiveConnection() == nil {
		return 0
	}
	return len(s.client.Endpoints())
}

// fromLearner reports whether an error is a learner's refusal. The client passes a refused
// call on to the next member, but not a stream. The error's code differs between versions.
func fromLearner(err error) bool {
	return err != nil && rpctypes.ErrorDesc(err) == rpctypes.ErrorDesc(rpctypes.ErrGRPCNotSupportedForLearner)
}

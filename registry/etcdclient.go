package registry

import (
	"reflect"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"

	"github.com/rota/rota/internal/errkind"
)

// CheckClient refuses a client that would write in one etcd namespace and watch in another.
// A node would then never see its own registration, and wait for ever.
func CheckClient(client *clientv3.Client) error {
	kv, watcher := reflect.TypeOf(client.KV), reflect.TypeOf(client.Watcher)
	if kv == reflect.TypeOf(namespace.NewKV(nil, "")) && watcher == reflect.TypeOf(clientv3.NewWatchFromWatchClient(nil, nil)) {
		return errkind.Invalidf("the etcd client's KV is wrapped in a namespace and its Watcher is not; wrap that with namespace.NewWatcher")
	}
	return nil
}

// logsIn reports whether the client logs in for each stream that it opens.
func (c *Conn) logsIn() bool {
	return c.client.Username != "" && c.client.Password != "" && c.client.ActiveConnection() != nil
}

// endpoints counts the client's endpoints. A client inside an embedded etcd has none, and must not be asked.
func (c *Conn) endpoints() int {
	if c.client.ActiveConnection() == nil {
		return 0
	}
	return len(c.client.Endpoints())
}

// maxLearnerRefusals is how often in a row a call may meet a learner. Other calls take turns in between.
const maxLearnerRefusals = 16

// skipLearner repeats a call at once while a learner refuses it.
// Waiting for the next try is not enough. The client takes the endpoints in turn, and each other
// call in between ends at a voting member, so it can be the learner's turn every time.
func skipLearner[T any](client *clientv3.Client, call func() (T, error)) (T, error) {
	value, err := call()
	for tries := 1; FromLearner(err) && len(client.Endpoints()) > 1 && tries < maxLearnerRefusals; tries++ {
		value, err = call()
	}
	return value, err
}

// FromLearner reports whether an error is a learner's refusal. The client passes on a call that
// a learner of 3.6 or later refuses, but no stream. Older ones refuse with another code.
func FromLearner(err error) bool {
	return err != nil && rpctypes.ErrorDesc(err) == "etcdserver: rpc not supported for learner"
}

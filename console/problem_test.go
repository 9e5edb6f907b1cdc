package console

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotatest"
)

func TestTheStateOfAJobIsNotABadRequest(t *testing.T) {
	t.Parallel()
	s := serve(t, rotatest.Start(t, 0, nil))
	put := func(key, value string) {
		_, err := s.Etcd.Put(t.Context(), "/rota/"+s.Namespace+"/"+key, value)
		require.NoError(t, err)
	}
	const job = `{"spec":{"name":"pay","schedule":"@daily","shards":1},"generation":1,`
	for _, c := range []struct {
		stored       string
		status       int
		code, reason string
	}{
		{job + `"resizing":true}`, http.StatusConflict, "busy", "being resized"},
		{job + `"deleting":true}`, http.StatusConflict, "busy", "being deleted"},
		{job, http.StatusInternalServerError, "unreadable", "corrupt record"},
	} {
		put("jobs/pay", c.stored)
		r := s.send(Service, http.MethodPost, "/job/trigger?name=pay", "")
		assert.Equal(t, c.status, r.status, r.body)
		assert.Contains(t, r.body, `"code":"`+c.code+`"`)
		assert.Contains(t, r.body, c.reason)
	}

	assert.Empty(t, get[statusReply](s, "/status").Etcd)
	put("format", `{"version":99}`)
	assert.Contains(t, get[statusReply](s, "/status").Etcd, "format 99")
}

//go:build unix

package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/internal/proxy"
)

func TestOneEtcdMemberFails(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*fleet, *etcdtest.Member) (undo func()){
		"frozen": (*fleet).freezeMember,
		"killed": func(f *fleet, m *etcdtest.Member) func() { return f.killMembers(m) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFleet(t, 3, setup{etcd: etcdtest.New(t, 3), ttl: defaultTTL, jobs: []testJob{tick, gated}})
			_, open := f.holdRuns(gated)
			for _, leader := range []bool{false, true} {
				undo := fail(f, f.member(leader))
				f.awaitFires("tick", f.ttl+2*time.Second)
				undo()
			}
			// A woken leader revokes the leases that it knew. A node would learn of that by its next renewal.
			f.awaitFires("tick", f.ttl/2)
			open()
			if name == "frozen" && f.etcd.Setup.Has(etcdtest.Proxy) {
				// A proxy renews all leases on one stream, which its member holds up for 7 s while it asks the
				// frozen leader. So leases may lapse. Nothing may overlap or be lost all the same.
				f.finish()
				return
			}
			f.finishUndisturbed()
		})
	}
}

func TestEtcdDownForLongerThanTheLease(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{etcd: etcdtest.New(t, 3), ttl: shortTTL, jobs: []testJob{tick, gated}})
	held, open := f.holdRuns(gated)
	restart := f.killMembers(f.etcd.Members...)
	outage := time.After(2 * f.ttl)
	f.await("every node to give up its lease", func() bool { return len(f.lapsed()) == 3 })
	<-outage
	restart()
	for _, a := range held {
		f.awaitRecovery(a)
	}
	open()
	require.GreaterOrEqual(t, f.finish().Cancelled, len(held))
}

func TestSlowLinkToEtcd(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{ttl: defaultTTL, jobs: []testJob{tick, busy}})
	for _, delay := range []time.Duration{0, 50 * time.Millisecond} {
		for _, r := range f.live() {
			r.links.set(proxy.Faults{Delay: delay})
		}
		began := time.Now()
		f.awaitFires("tick", f.ttl)
		t.Logf("lateness with %v of delay each way: %s", delay, f.attempts("tick").between(began, time.Now()).lateness())
	}
	f.finishUndisturbed()
}

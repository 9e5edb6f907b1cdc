package registry

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/etcdtest"
)

// fake is a fixture on an etcd in memory, in a bubble with its own clock.
type fake struct {
	*fixture
	etcd *etcdfake.Etcd
	// onBatch, if set, stands in for each transaction of a lane.
	onBatch atomic.Pointer[batchHook]
}

type batchHook = func(context.Context, *pb.TxnRequest) (*pb.TxnResponse, error)

func onFake(t *testing.T, test func(f *fake)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{etcd: etcdfake.New()}
		f.etcd.OnTxn = func(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
			if hook := f.onBatch.Load(); hook != nil && len(txn.Failure) > 0 {
				return (*hook)(ctx, txn)
			}
			return f.etcd.Apply(txn)
		}
		f.fixture = &fixture{T: t, Conn: NewConn(f.etcd.Client(t), "/", nil), ctx: t.Context()}
		test(f)
	})
}

func (f *fake) joinWith(hooks Hooks) *Session {
	s, err := f.Join(f.ctx, testConfig(hooks))
	require.NoError(f, err)
	f.Cleanup(s.Close)
	return s
}

// Requests and answers are lost, and copies arrive late, while a condition comes and goes.
func TestEveryResultIsTrueWhateverHappensToItsCopies(t *testing.T) {
	t.Parallel()
	var landed, refused, landedLate atomic.Int64
	for seed := range uint64(8) {
		onFake(t, func(f *fake) {
			s := f.join()
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 1))
			intN := func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(n)
			}
			var late sync.WaitGroup
			f.onBatch.Store(new(func(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
				switch intN(5) {
				case 0: // The answer is lost.
					_, _ = f.etcd.Apply(txn)
					return nil, errTimeout
				case 1, 2: // The member is frozen for a while.
					late.Go(func() {
						time.Sleep(time.Duration(intN(200)) * time.Millisecond)
						if resp, _ := f.etcd.Apply(txn); resp.GetSucceeded() {
							landedLate.Add(1)
						}
					})
					return nil, etcdtest.Hang(ctx)
				}
				return f.etcd.Apply(txn)
			}))

			revisions := make([]int64, 60)
			var callers sync.WaitGroup
			for i := range revisions {
				callers.Go(func() {
					time.Sleep(time.Duration(intN(1000)) * time.Millisecond)
					var err error
					revisions[i], err = s.Apply(f.ctx, putting(fmt.Sprint("key/", i), Absent(fmt.Sprint("gate/", i%2))))
					assert.NoError(f, err)
				})
			}
			for i := range 30 {
				_, err := f.Apply(f.ctx, Change{Then: []Op{{Kind: []OpKind{OpPut, OpDelete}[i%2], Key: "gate/0"}}})
				require.NoError(f, err)
				time.Sleep(time.Duration(intN(80)) * time.Millisecond)
			}
			callers.Wait()
			late.Wait()

			for i, revision := range revisions {
				stored, err := f.Get(f.ctx, fmt.Sprint("key/", i))
				require.NoError(f, err)
				require.Equal(f, stored.Revision, revision, "seed %d, write %d", seed, i)
				require.Equal(f, stored.Created, stored.Revision, "seed %d: write %d landed twice", seed, i)
				if revision == 0 {
					require.Zero(f, i%2, "seed %d: write %d was refused for another's condition", seed, i)
					refused.Add(1)
				} else {
					landed.Add(1)
				}
			}
		})
	}
	require.NotZero(t, landed.Load()*refused.Load()*landedLate.Load(), "the seeds reach each kind of case")
}

func TestTheGuardLapsesBeforeTheLeaseExpires(t *testing.T) {
	t.Parallel()
	onFake(t, func(f *fake) {
		var stalled atomic.Bool
		lapsed := make(chan struct{}, 1)
		s := f.joinWith(Hooks{Working: func() bool { return !stalled.Load() }, Lapsed: func() { notify(lapsed) }})
		time.Sleep(s.config.TTL + time.Second)
		require.True(f, s.Guard().Holds(time.Now()))
		require.Empty(f, lapsed)

		stalled.Store(true)
		<-lapsed
		time.Sleep(s.config.TTL/10 - time.Millisecond)
		require.False(f, s.Guard().Holds(time.Now()))
		require.NotZero(f, f.etcd.Writes("/"+testDir+s.id), "handlers have had their time to stop")

		time.Sleep(time.Second)
		stalled.Store(false)
		<-s.ctx.Done()
	})
}

func TestARestoreEndsSessionsAndTokensKeepGrowing(t *testing.T) {
	t.Parallel()
	onFake(t, func(f *fake) {
		token := func(s *Session) int64 {
			require.NoError(f, s.RaiseTokenBase(f.ctx, time.Now()))
			return s.TokenBase() + f.applied(s, putting("shard"))[0]
		}
		s := f.join()
		restore := f.etcd.Backup()
		before := token(s)
		time.Sleep(time.Second)
		restore()
		<-s.ctx.Done()
		require.ErrorIs(f, context.Cause(s.ctx), errRestored)
		require.Greater(f, token(f.join()), before)
	})
}

func TestOnlyTheWriteThatIsTooLargeIsRefused(t *testing.T) {
	t.Parallel()
	onFake(t, func(f *fake) {
		var refusals, reported atomic.Int64
		s := f.joinWith(Hooks{TooLarge: func(*Change, int, int) { reported.Add(1) }})
		f.onBatch.Store(new(func(_ context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
			size := 0
			for _, op := range txn.Success {
				size += len(op.GetRequestPut().Value)
			}
			if size > 10_000 {
				refusals.Add(1)
				return nil, rpctypes.ErrGRPCRequestTooLarge
			}
			return f.etcd.Apply(txn)
		}))
		sizes := []int{3000, 3000, 20_000, 3000, 3000, 3000}
		apply := func() {
			results, err := s.ApplyEach(f.ctx, 0, len(sizes), func(i int) Change {
				return Change{Then: []Op{Put(fmt.Sprint(i), make([]byte, sizes[i]))}}
			})
			require.NoError(f, err)
			for i, size := range sizes {
				require.Equal(f, size > 10_000, results.TooLarge[i])
				require.Equal(f, size > 10_000, results.Revisions[i] == 0)
			}
		}
		apply()
		first := refusals.Load()
		apply()
		require.Equal(f, first, refusals.Load(), "the session remembers what was too large")
		require.EqualValues(f, 2, reported.Load())
	})
}

func TestLanesCountTheirBytesAndMergeSignals(t *testing.T) {
	t.Parallel()
	onFake(t, func(f *fake) {
		f.applied(f.join(), Change{Then: []Op{Put("a", make([]byte, 1000))}, Signal: []byte("1")}, Change{Signal: []byte("2")}, putting("b", At("b", 1)))
		signals, err := f.Get(f.ctx, SignalKey)
		require.NoError(f, err)
		require.JSONEq(f, "[1,2]", string(signals.Value))
		byLane, _, err := f.Written(f.ctx)
		require.NoError(f, err)
		var sum Bytes
		for _, written := range byLane {
			sum = sum.plus(written)
		}
		require.EqualValues(f, 1000+len(typicalSequence), sum.Added, "the write that was refused counts nothing")
	})
}

func TestAClientsCallWaitsForTheWriteThatItAbandoned(t *testing.T) {
	t.Parallel()
	onFake(t, func(f *fake) {
		client, thaw := f.NewClientSession(noPrecondition, lengthMeter{}), make(chan struct{})
		f.onBatch.Store(new(func(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
			select {
			case <-thaw:
				return f.etcd.Apply(txn)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}))
		ctx, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
		defer cancel()
		_, err := client.ApplyEach(ctx, 1, func(int) Change { return putting("task") })
		require.ErrorIs(f, err, errkind.ErrUnavailable)
		require.ErrorIs(f, err, context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { close(thaw) })
		entries, err := client.Load(f.ctx, []string{"task"})
		require.NoError(f, err)
		require.True(f, entries[0].Exists())

		time.Sleep(2 * ClientIdle)
		left, err := f.Count(f.ctx, SequenceDir)
		require.NoError(f, err)
		require.Zero(f, left, "an idle client holds no lease")
	})
}

func TestErrorsSayWhetherEtcdIsUnavailable(t *testing.T) {
	t.Parallel()
	onFake(t, func(f *fake) {
		answer := rpctypes.ErrGRPCPermissionDenied
		f.etcd.OnTxn = func(context.Context, *pb.TxnRequest) (*pb.TxnResponse, error) { return nil, answer }
		_, err := f.Get(f.ctx, "key")
		require.ErrorIs(f, err, errkind.ErrUnavailable)

		answer = rpctypes.ErrGRPCNoLeader
		ctx, cancel := context.WithCancel(f.ctx)
		time.AfterFunc(time.Second, cancel)
		_, err = f.Get(ctx, "key")
		require.ErrorIs(f, err, context.Canceled)
		require.NotErrorIs(f, err, errkind.ErrUnavailable)
	})
}

func FuzzSequence(f *testing.F) {
	for _, value := range []string{"0", "[7,1200,800]", "[1,", strings.Repeat("9", 30)} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		if parsed, err := parseSequence(value); err == nil && parsed.number != 0 {
			again, err := parseSequence([]byte(parsed.String()))
			require.NoError(t, err)
			require.Equal(t, parsed, again)
		}
	})
}

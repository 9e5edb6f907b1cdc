package quota

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const gib = 1 << 30

// world is an etcd that takes one revision a second, with a leader that reads its size as often.
type world struct {
	now   time.Time
	quota int64
	// live is everybody's. history and made are by revision.
	live      int64
	history   []int64
	made      []time.Time
	compacted int64
	garbage   int64
	leader    *Compactor
	done      []Compaction
}

func newWorld(quota, live int64) *world {
	w := &world{now: time.Unix(1e9, 0), quota: quota, live: live, history: []int64{0}, made: []time.Time{{}}}
	w.leader = NewCompactor(w.now, Own{})
	return w
}

func (w *world) space() Space { return Measured(0, w.live+w.garbage, w.quota) }

// second passes one, in which Rota and others leave so much history. It returns the age of
// the newest revision that a compaction has made unreadable, or -1.
func (w *world) second(own, others, wanted int64) time.Duration {
	w.now = w.now.Add(time.Second)
	w.history, w.made, w.garbage = append(w.history, own+others), append(w.made, w.now), w.garbage+own+others
	w.leader.Observe(Reading{At: w.now, Revision: int64(len(w.made) - 1), Space: w.space(), Writes: Writes{own, own}, Wanted: wanted})
	c, due := w.leader.Decide()
	if !due {
		return -1
	}
	for ; w.compacted < c.Revision; w.compacted++ {
		w.garbage -= w.history[w.compacted+1]
	}
	w.leader.Freed(w.now, c.Revision, w.space().InUse)
	w.done = append(w.done, c)
	return w.now.Sub(w.made[c.Revision])
}

func (w *world) usage() Usage { return Usage{Space: w.space(), History: w.leader.Own().History} }

func TestAnIdleLeaderLeavesOthersAlone(t *testing.T) {
	burst, steady := newWorld(2*gib, 0), newWorld(2*gib, 2*gib*53/100)
	for range 4 {
		burst.second(100, 75<<20, 0)
	}
	for range 3600 {
		burst.second(100, 0, 0)
		steady.second(100, 1000, 0)
	}
	require.Empty(t, burst.done)
	require.Empty(t, steady.done)
}

func TestOthersLiveDataIsNotCompactedOverAndOver(t *testing.T) {
	w := newWorld(2*gib, 2*gib*78/100)
	for range 3000 {
		w.second(100, 0, 0)
	}
	require.Len(t, w.done, 1, "only a compaction shows that it is live")
	require.False(t, w.done[0].Early())
}

func TestALightWriterKeepsFiveMinutesInANearlyFullEtcd(t *testing.T) {
	const quota, light = 64 << 20, 8000 // 20 runs a second
	for _, percent := range []int64{53, 78, 80} {
		w := newWorld(quota, quota*percent/100)
		for i := range 2000 {
			if i == 1000 {
				w.leader = NewCompactor(w.now, w.leader.Own())
				w.second(0, 0, 0)
			}
			w.second(light/(1+int64(i/900)*3), 0, 0)
			require.Less(t, w.space().InUse, w.space().At(Small))
		}
		require.NotEmpty(t, w.done)
		require.False(t, slices.ContainsFunc(w.done, Compaction.Early), "%d%%", percent)
	}
}

func TestOldHistoryIsNoReasonToTakeANeighboursBurst(t *testing.T) {
	for _, percent := range []int64{78, 84, 90} {
		w := newWorld(2*gib, 0)
		for range 3000 {
			w.second(25_000, 0, 0)
		}
		for range 10 {
			w.second(400, 2*gib*percent/1000, 0)
		}
		for range 600 {
			w.second(400, 0, 0)
		}
		require.False(t, slices.ContainsFunc(w.done, Compaction.Early), "%d%%", percent)
		require.False(t, w.space().Tight())
	}
}

func TestALightWriterIsNotHeldBackBesideANeighbourThatTakesNearlyAll(t *testing.T) {
	w := newWorld(gib, gib*91/100)
	for range 1000 {
		w.second(gib/8000, 0, 0)
		require.Less(t, w.space().InUse, w.space().At(hold))
	}
}

func TestAThousandRunsASecondKeepFiveMinutes(t *testing.T) {
	for _, percent := range []int64{0, 53, 70} {
		w := newWorld(2*gib, 2*gib*percent/100)
		for range 4000 {
			age := w.second(400_000, 0, 0)
			require.True(t, age < 0 || age >= Keep)
			require.Less(t, w.space().InUse, w.space().At(compactEarly))
		}
		require.NotEmpty(t, w.done)
		require.Less(t, len(w.done), 4000/60)
	}
}

func TestRandomWritersAndLeaders(t *testing.T) {
	var early, ordinary int
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		quota := int64(64<<20) << r.IntN(6)
		w := newWorld(quota, r.Int64N(quota*7/10))
		var own, others int64
		for i := range 1000 {
			if i%200 == 0 {
				own, others = r.Int64N(quota/100)>>r.IntN(8), r.Int64N(quota/5000)*r.Int64N(2)
			}
			if r.IntN(400) == 0 {
				w.leader = NewCompactor(w.now, w.leader.Own())
			}
			before, ownBefore := w.space().InUse+own+others, w.leader.Own().History+own
			switch age := w.second(own, others, 0); {
			case age >= Keep:
				ordinary++
				require.Greater(t, before, w.space().At(compactOwn), "seed %d: space was not needed", seed)
			case age >= 0:
				early++
				require.Greater(t, before+15*own, w.space().At(compactEarly), "seed %d: etcd was not about to fill", seed)
				require.GreaterOrEqual(t, ownBefore, quota/256, "seed %d: it was not Rota's doing", seed)
			}
			if w.space().InUse >= w.space().At(Small) {
				t.Fatalf("seed %d: an empty queue is refused after %d s", seed, i)
			}
		}
	}
	require.Positive(t, early)
	require.Positive(t, ordinary)
}

func TestWorkThatWaitsForACompactionGetsOne(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		w := newWorld(gib, r.Int64N(gib/2))
		for w.space().InUse < gib*7/10 {
			w.second(gib/200, 0, 0)
		}
		var a Admission
		bytes := r.Int64N(w.space().At(Tasks) - w.live)
		verdict := a.Decide(w.now, a.StartReading(w.now), w.usage(), Tasks, bytes)
		if verdict == AfterCompaction {
			w.second(0, 0, bytes)
			verdict = a.Decide(w.now, a.StartReading(w.now), w.usage(), Tasks, bytes)
		}
		require.Equal(t, Admitted, verdict, "seed %d", seed)
	}
}

func TestADeletedQueueCountsAsHistory(t *testing.T) {
	now := time.Unix(1e9, 0)
	c := NewCompactor(now, Own{Live: gib * 7 / 10})
	reading := Reading{At: now, Revision: 9, Space: Measured(0, gib*7/10, gib)}
	c.Observe(reading)
	c.Recounted(0)
	reading.At = now.Add(Keep - 1)
	c.Observe(reading)
	_, due := c.Decide()
	require.False(t, due)
	reading.At = now.Add(Keep)
	c.Observe(reading)
	compaction, _ := c.Decide()
	require.Equal(t, Compaction{Revision: 9, Kept: Keep, Own: gib * 7 / 10}, compaction)
}

func TestHistoryIsBoundedWhereTheQuotaIsNotKnown(t *testing.T) {
	w := newWorld(0, 0)
	for range 3000 {
		w.second(400_000, 0, 0)
		require.Less(t, w.garbage, int64(256<<20))
	}
	require.False(t, slices.ContainsFunc(w.done, Compaction.Early))
	require.Less(t, len(w.leader.Revisions()), 400)
	require.EqualValues(t, 4*gib, Measured(3*gib, 0, 0).Quota)
}

func TestASmallQuotaIsCompactedInSteps(t *testing.T) {
	for quota, most := range map[int64]int{16 << 20: 100, 2 * gib: 1} {
		now, c := time.Unix(1e9, 0), NewCompactor(time.Time{}, Own{})
		for i := range int64(6) {
			c.Observe(Reading{At: now, Revision: (i + 1) * 1000, Space: Measured(0, (i+1)*quota/10, quota), Writes: Writes{Added: quota / 10}})
		}
		steps := c.Steps(5000)
		require.True(t, slices.IsSorted(steps))
		require.EqualValues(t, 5000, steps[len(steps)-1])
		require.LessOrEqual(t, len(steps), most)
		for i := 1; i < len(steps); i++ {
			require.LessOrEqual(t, steps[i]-steps[i-1], int64(501), "an eighth of what is free")
		}
		require.Equal(t, most > 1, len(steps) > 1)
	}
}

// Writes land after any delay, and show in etcd's size a little after that.
func TestAdmittedWorkNeverPassesTheLimit(t *testing.T) {
	type write struct {
		bytes int64
		lands time.Time
		done  bool
	}
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 2))
		var a Admission
		var writes []write
		var admitted int64
		now, limit := time.Unix(1e9, 0), Measured(0, 0, 64<<20).At(Tasks)
		for range 400 {
			now = now.Add(time.Duration(r.IntN(40)) * time.Millisecond)
			var shown int64
			for i := range writes {
				w := &writes[i]
				if !w.done && !w.lands.After(now) {
					w.done = true
					a.Landed(now, NewWork, w.bytes)
				}
				if now.Sub(w.lands) > 200*time.Millisecond {
					shown += w.bytes
				}
			}
			bytes := r.Int64N(4<<20) >> r.IntN(8)
			if a.Spend(now, NewWork, bytes) || a.Decide(now, a.StartReading(now), Usage{Space: Measured(0, shown, 64<<20)}, Tasks, bytes) == Admitted {
				admitted += bytes
				writes = append(writes, write{bytes: bytes, lands: now.Add(time.Duration(r.IntN(2000)) * time.Millisecond)})
			}
		}
		require.LessOrEqual(t, admitted, limit, "seed %d", seed)
		require.Greater(t, admitted, limit*9/10, "seed %d", seed)
	}
}

func TestVerdicts(t *testing.T) {
	at := func(size, inUse int64) Space { return Measured(gib*size/100, gib*inUse/100, gib) }
	for name, test := range map[string]struct {
		usage Usage
		level Level
		want  Verdict
	}{
		"a file that was once 7/8 full": {Usage{Space: at(90, 60)}, Tasks, Admitted},
		"a file at its quota":           {Usage{Space: at(97, 60)}, Tasks, Refused},
		"small work in that":            {Usage{Space: at(97, 60)}, Small, Admitted},
		"others' data":                  {Usage{Space: at(80, 80)}, Tasks, Refused},
		"own history":                   {Usage{Space: at(80, 80), History: gib / 2}, Tasks, Admitted},
		"too much of it":                {Usage{Space: at(90, 90), History: gib / 2}, Tasks, AfterCompaction},
		"while that goes":               {Usage{Space: at(80, 80), Compacting: true}, Tasks, AfterCompaction},
		"a removal while writes wait":   {Usage{Space: at(95, 95)}, Removal, Admitted},
		"one that could fill etcd":      {Usage{Space: at(98, 98), History: gib / 8}, Removal, AfterCompaction},
		"reserves":                      {Usage{Space: at(20, 20), Reserved: gib * 56 / 100}, Tasks, Refused},
		"a checkpoint beside them":      {Usage{Space: at(20, 20), Reserved: gib * 56 / 100}, Progress, Admitted},
	} {
		require.Equal(t, test.want, new(Admission).Decide(time.Time{}, ReadingStart{}, test.usage, test.level, 1000), name)
	}
	require.True(t, at(99, 1).Takes(LargestWrite))
	require.False(t, at(100, 1).Takes(1000))
}

func TestThrottle(t *testing.T) {
	now := time.Unix(1e9, 0)
	seeing := func(s Space) *Throttle {
		throttle := NewThrottle(gib)
		throttle.Observe(throttle.StartReading(now), s)
		return &throttle
	}
	require.Zero(t, seeing(Measured(0, gib*79/100, gib)).Spend(delayedBytes))
	require.InDelta(t, 1, seeing(Measured(0, gib*85/100, gib)).Spend(delayedBytes).Seconds(), 0.05)
	require.Equal(t, 2*time.Second, seeing(Measured(0, gib*92/100, gib)).Spend(delayedBytes))
	require.False(t, seeing(Measured(0, gib*95/100, gib)).Fits(1))
	require.True(t, seeing(Measured(0, Default*95/100, 0)).Fits(1), "the quota may be larger")

	require.True(t, seeing(Measured(0, gib*79/100, gib)).TrySpend(1000))
	require.False(t, seeing(Measured(0, gib*81/100, gib)).TrySpend(1000), "it needs a delay")
	require.False(t, seeing(Measured(0, gib/2, gib)).TrySpend(gib/100), "it needs a reading")

	// With every reading failing, writes stop short of the quota all the same.
	blind, written := seeing(Measured(0, gib/2, gib)), int64(0)
	for ; blind.Fits(delayedBytes); written += delayedBytes {
		now = now.Add(time.Second)
		if blind.Due(delayedBytes) {
			blind.StartReading(now)
		}
		blind.Spend(delayedBytes)
		blind.Landed(now, delayedBytes)
		require.Less(t, written, int64(gib/2))
	}
	require.Greater(t, written, int64(gib*4/10))
}

func TestRoomThatWasFoundForARewriteAdmitsNoNewWork(t *testing.T) {
	var a Admission
	now, reservedInFull := time.Unix(1e9, 0), Usage{Space: Measured(0, gib/10, gib), Reserved: gib * 7 / 10}
	require.Equal(t, Admitted, a.Decide(now, a.StartReading(now), reservedInFull.ForRewrite(), Small, 1000))
	require.True(t, a.Spend(now, Rewrite, 1000))
	require.False(t, a.Spend(now, NewWork, 1000))
	require.Equal(t, Refused, a.Decide(now, a.StartReading(now), reservedInFull, Tasks, 1000))
}

func TestNewWorkWaitsForRewritesThatEtcdHasNotShownYet(t *testing.T) {
	var a Admission
	now, usage := time.Unix(1e9, 0), Usage{Space: Measured(0, gib/2, gib)}
	require.Equal(t, Admitted, a.Decide(now, a.StartReading(now), usage.ForRewrite(), Small, gib/5))
	require.Equal(t, Unsure, a.Decide(now, a.StartReading(now), usage, Tasks, gib/5))
}

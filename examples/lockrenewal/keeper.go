package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/wheel"
)

// timersPerLock counts one timer that renews the lock, and one that fires if it was not renewed in
// time.
const timersPerLock = 2

var (
	errTaken   = errors.New("the lock is already held")
	errLost    = errors.New("the store no longer has the lock in our name")
	errExpired = errors.New("the lock could not be renewed in time")
)

// A store keeps locks that expire.
type store interface {
	// lock returns errTaken if the lock is held.
	lock(ctx context.Context, name, owner string, ttl time.Duration) error
	// renew returns errLost unless owner holds the lock. Other errors are retried.
	renew(ctx context.Context, name, owner string, ttl time.Duration) error
	// unlock does nothing unless owner holds the lock. If it fails, the lock expires.
	unlock(ctx context.Context, name, owner string)
}

// A keeper takes locks and keeps them alive.
type keeper struct {
	wheel *wheel.Wheel
	store store
	owner string
	ttl   time.Duration
}

// hold takes a lock. Work under it must use the returned context, which ends
// once the lock cannot be relied on, and must call release when it is done.
func (k keeper) hold(parent context.Context, name string) (_ context.Context, release func(), _ error) {
	trustedUntil := k.trustedUntil()
	if err := k.store.lock(parent, name, k.owner, k.ttl); err != nil {
		return nil, nil, fmt.Errorf("lock %s: %w", name, err)
	}
	ctx, cancel := context.WithCancelCause(parent)

	// The expiry has its own timer, so it fires even if a renewal hangs.
	expiry := k.wheel.AtFunc(trustedUntil, func() { cancel(errExpired) })
	giveUp := func() {
		cancel(nil)
		expiry.Stop()
		k.store.unlock(context.WithoutCancel(parent), name, k.owner)
	}
	if err := expiry.Err(); err != nil {
		giveUp()
		return nil, nil, fmt.Errorf("lock %s: %w", name, err)
	}

	renewal, err := k.wheel.FixedRate(k.ttl/4, func(r *wheel.Repeater) {
		next := k.trustedUntil()
		switch err := k.store.renew(ctx, name, k.owner, k.ttl); {
		case err == nil:
			expiry.Reset(time.Until(next))
		case errors.Is(err, errLost):
			cancel(err)
		}
		if ctx.Err() != nil { // checked last, as Reset may have revived a stopped expiry
			r.Stop()
			expiry.Stop()
		}
	})
	if err != nil {
		giveUp()
		return nil, nil, fmt.Errorf("lock %s: %w", name, err)
	}
	return ctx, func() { renewal.Stop(); giveUp() }, nil
}

// trustedUntil is read before a request, since the store starts counting at
// some time during it. The margin covers a late timer and clocks that drift.
func (k keeper) trustedUntil() time.Time {
	return time.Now().Add(k.ttl - k.ttl/10)
}

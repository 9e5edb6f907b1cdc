package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota"
)

// Sender delivers a message. After an error, its alerts are sent again later.
type Sender interface {
	Send(ctx context.Context, message Message) error
}

// Config sets up Watch. The zero value works.
type Config struct {
	// Interval is the wait between two checks of the cluster. Default 15 s.
	Interval time.Duration
	// Gap is the minimum time between two messages. Alerts are queued and merged meanwhile. Default 1
	// min.
	Gap time.Duration
	// Repeat is how often a condition that lasts is reported again. Default 4 h.
	Repeat time.Duration
	// Unreachable is how long etcd may be unreadable before that is an alert. Default 1 min.
	Unreachable time.Duration
	// Logger logs reads and deliveries that fail. Default zap.L().
	Logger *zap.Logger
}

// sendTimeout limits one delivery, and also all deliveries at shutdown together.
const sendTimeout = 10 * time.Second

// Watch checks the client's namespace and sends alerts until ctx ends. It then sends the queued
// alerts without waiting for Config.Gap. It returns an error only for a bad argument, or for alerts
// that it could not deliver by then, which it logs.
func Watch(ctx context.Context, client *rota.Client, sender Sender, config Config) error {
	if client == nil || sender == nil {
		return errors.New("alert: the client or the sender is nil")
	}
	config, err := config.complete()
	if err != nil {
		return err
	}
	o := newObserver(client, config)
	// A delivery in progress finishes despite a shutdown. Otherwise it could be made twice.
	uncancelled := context.WithoutCancel(ctx)
	for sent := (time.Time{}); ctx.Err() == nil; {
		o.check(ctx)
		if len(o.backlog.held) > 0 && time.Since(sent) >= config.Gap {
			if err := o.send(uncancelled, sender); err != nil {
				config.Logger.Warn("cannot deliver alerts; will try again", zap.Int("held", len(o.backlog.held)), zap.Error(err))
			}
			sent = time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(config.Interval):
		}
	}
	return o.flush(uncancelled, sender)
}

func (c Config) complete() (Config, error) {
	for name, d := range map[string]time.Duration{"Interval": c.Interval, "Gap": c.Gap, "Repeat": c.Repeat, "Unreachable": c.Unreachable} {
		if d < 0 {
			return c, fmt.Errorf("alert: Config.%s: %v is negative", name, d)
		}
	}
	return Config{
		Interval: cmp.Or(c.Interval, 15*time.Second), Gap: cmp.Or(c.Gap, time.Minute), Repeat: cmp.Or(c.Repeat, 4*time.Hour),
		Unreachable: cmp.Or(c.Unreachable, time.Minute), Logger: cmp.Or(c.Logger, zap.L()),
	}, nil
}

func (o *observer) send(ctx context.Context, sender Sender) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	message := o.backlog.next(o.client.Namespace())
	err := sender.Send(ctx, message)
	if err == nil {
		o.backlog.delivered(message)
	}
	return err
}

func (o *observer) flush(ctx context.Context, sender Sender) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	for len(o.backlog.held) > 0 {
		if err := o.send(ctx, sender); err != nil {
			for _, a := range o.backlog.held {
				o.config.Logger.Error("never delivered", zap.Stringer("alert", a.Alert))
			}
			return fmt.Errorf("alert: %s never delivered: %w", count(len(o.backlog.held), "alert"), err)
		}
	}
	return nil
}

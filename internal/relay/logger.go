package relay

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger returns a logger that cannot block its caller, as one does when nobody
// reads its pipe, and the relay that carries its entries.
func Logger(logger *zap.Logger) (*zap.Logger, *Relay[func()]) {
	r := New(4096, func(write func()) { write() })
	return logger.WithOptions(zap.WrapCore(func(c zapcore.Core) zapcore.Core { return core{c, r} })), r
}

type core struct {
	zapcore.Core
	relay *Relay[func()]
}

func (c core) With(fields []zapcore.Field) zapcore.Core { return core{c.Core.With(fields), c.relay} }

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.relay.Send(func() { c.Core.Check(entry, nil).Write(fields...) })
	return nil
}

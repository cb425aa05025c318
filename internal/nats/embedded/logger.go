package embedded

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// logger passes on NATS's log one level down, as most of its warnings are the routine
// of a cluster. It also notes the failures that NATS reports in no other way.
type logger struct {
	log        *slog.Logger
	fatal      atomic.Pointer[string]
	diskFailed atomic.Bool
}

func (l *logger) Tracef(string, ...any) {}
func (l *logger) Debugf(string, ...any) {}

func (l *logger) Noticef(format string, args ...any) { l.Warnf(format, args...) }

func (l *logger) Warnf(format string, args ...any) {
	l.log.Debug("embedded NATS", "says", fmt.Sprintf(format, args...))
}

func (l *logger) Errorf(format string, args ...any) {
	switch says := fmt.Sprintf(format, args...); {
	case strings.Contains(says, "Critical write error") && strings.Contains(says, "/batches/"):
		l.Warnf("%s", says) // only a batch is lost, whose writes are sent again one by one
	case strings.Contains(says, "Critical write error") && !l.diskFailed.Swap(true):
		l.log.Error("the store cannot write to its disk: make room or repair it, and restart this node", "cause", says)
	case strings.HasPrefix(says, "Error trying to connect to route"), // once a second, until the peer starts
		strings.Contains(says, "Failed restoring partial batch"), // see staging.go
		strings.HasPrefix(says, "JetStream failed to store") && l.diskFailed.Load():
		l.Warnf("%s", says)
	default:
		l.log.Warn("embedded NATS", "says", says)
	}
}

func (l *logger) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}

package members

import (
	"context"
	"slices"
	"time"

	"github.com/callstead/callstead/internal/protocol/wire"
)

// OlderThan returns the live nodes that cannot read a format. The list is
// complete only if this node has had time to hear the others.
func (t *Table) OlderThan(format int) (nodes []wire.Heartbeat, complete bool) {
	complete = t.Complete() // first, or the list could lack a node that is heard in between
	return slices.DeleteFunc(t.List(), func(beat wire.Heartbeat) bool {
		return beat.Reads(format) || wire.Role(beat.ID) != wire.RoleNode
	}), complete
}

// AllRead reports whether every live process, node or worker, is known to read a format.
func (t *Table) AllRead(format int) bool {
	if !t.Complete() {
		return false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, m := range t.members {
		if m.absentSince.IsZero() && !m.beat.Reads(format) {
			return false
		}
	}
	return true
}

// AwaitReaders asks every process for a heartbeat, and returns once they have had
// time to answer and no live node is older than format.
func (t *Table) AwaitReaders(ctx context.Context, format int) error {
	if t.cfg.Alone {
		return nil
	}
	_ = t.cfg.Conn.Publish(t.cfg.Namespace.Hello(), nil) // the regular heartbeats make up for a loss
	for wait := completeAfter; ; wait = checkEvery {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
		if old, complete := t.OlderThan(format); complete && len(old) == 0 {
			return nil
		}
	}
}

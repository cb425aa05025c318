package calls

import (
	"fmt"
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A passing condition is never an outcome. No room, no worker, a full store or a
// limit refuse a call that has not begun. One that has begun is blocked: it says
// why in its journal, and tries again until Config.BlockedTimeout has passed.

// retryEvery is how often a blocked call tries again.
const retryEvery = 500 * time.Millisecond

// passing reports whether err says that a later try may work.
func passing(err *mcp.Error) bool {
	return err.Code == mcp.CodeUnavailable || err.Code == mcp.CodeLimit
}

// begun reports whether anything has happened that a refusal would leave half done. A nested call's parent has begun.
func (m *Machine) begun() bool {
	s := &m.state
	return len(s.Requests) > 0 || s.Started.Parent != "" || s.acted && s.Runs > 0
}

// storeRefusal returns why the store can take no new request of this call, or nil.
func (m *Machine) storeRefusal() *mcp.Error {
	if m.begun() || m.journal.stored > 0 {
		return m.env.Room()
	}
	return m.env.Writable()
}

// retryTime returns when to try again, and wakes the machine then.
func (m *Machine) retryTime() events.Time {
	at := m.now.Add(retryEvery)
	m.passed(at)
	return at
}

// postpone puts a request aside, to be taken again as if it had just come. Why is
// nil for one that only waits for its call to move to another node.
func (m *Machine) postpone(w *wait, why *mcp.Error) {
	a := &m.attempt
	m.forget(w)
	if len(a.postponed) == 0 {
		a.retryAt = m.retryTime()
	}
	if !slices.ContainsFunc(a.postponed, func(f wire.Frame) bool { return f.ID == w.frame.ID }) {
		a.postponed = append(a.postponed, w.frame)
	}
	if why != nil {
		a.obstacle = why
	}
}

func (m *Machine) retryPostponed() {
	frames := m.attempt.postponed
	m.attempt.postponed, m.attempt.obstacle = nil, nil
	for _, frame := range frames {
		m.FromHandler(frame)
	}
}

// obstacle returns a passing condition that holds the call up, or nil.
func (m *Machine) obstacle() *mcp.Error {
	if m.attempt.obstacle != nil || len(m.children) == 0 {
		return m.attempt.obstacle
	}
	for _, r := range m.state.Pending {
		if c := m.children[r.ID]; c != nil && c.refusal != nil {
			return c.refusal
		}
	}
	return nil
}

// checkBlocked keeps the journal's word on whether the call is blocked true, and bounds the wait.
func (m *Machine) checkBlocked() {
	s, a := &m.state, &m.attempt
	if len(a.postponed) > 0 && m.passed(a.retryAt) {
		m.retryPostponed()
	}
	switch why := m.obstacle(); {
	case !m.deciding():
	case s.paused() && !m.passed(s.Blocked.Until):
	case s.paused() && s.Blocked.Held:
		m.unknown("it was held for repair for %v, and no operator retried it: %s", m.cfg.BlockedTimeout, s.Blocked.Reason)
	case s.paused(), why == nil && s.Blocked != nil && (a.host != "" || s.Suspended):
		m.unblock()
	case why != nil && s.Blocked == nil:
		m.emit(&events.Blocked{Reason: why.Message})
		m.commit()
		m.passed(s.BlockedSince.Add(m.cfg.BlockedTimeout))
	case s.Blocked != nil && m.passed(s.BlockedSince.Add(m.cfg.BlockedTimeout)):
		reason := fmt.Sprintf("it was blocked for %v (--blocked-timeout): %s", m.cfg.BlockedTimeout, s.Blocked.Reason)
		if a.host == "" && !s.Suspended || s.Undoing != nil {
			m.giveUp(mcp.Errorf(mcp.CodeUnavailable, "%s", reason))
		} else {
			m.Cancel(&events.Cancelled{By: events.ByDeadline, Reason: reason})
		}
	}
}

func (m *Machine) unblock() {
	m.emit(&events.Unblocked{})
	m.commit()
}

// pause stops the handler until blocked.Until, or until an operator retries the call.
func (m *Machine) pause(blocked *events.Blocked) {
	if m.attempt.host != "" {
		m.interrupt(events.Abandoned)
	}
	m.attempt = attempt{}
	m.emit(blocked)
	m.commit()
}

// cannotReplay ends a call whose handler cannot be brought back to where its
// journal is, or holds it for an operator, who may deploy a fix and retry it.
func (m *Machine) cannotReplay(format string, args ...any) {
	s := &m.state
	if (s.Started.Repairable || m.cfg.Repairable) && (s.Cancelled == nil || s.owesUndos()) && m.env.RequireFormat("holding a call for repair") == nil {
		m.pause(&events.Blocked{Reason: fmt.Sprintf(format, args...), Until: m.now.Add(m.cfg.BlockedTimeout), Held: true})
	} else {
		m.unknown(format, args...)
	}
}

// retry is an operator's word that a paused call may go on.
func (m *Machine) retry() {
	if m.state.paused() {
		m.unblock()
	}
}

// refuseIfUnbegun keeps a call whose first write is held up from running long after its client was refused.
func (m *Machine) refuseIfUnbegun() {
	if !m.deciding() || !m.state.namedOnlyByKey() || m.journal.stored > 0 {
		return
	}
	if m.attempt.host != "" { // which has not been told
		m.interrupt(events.Refused)
	}
	m.giveUp(mcp.Errorf(mcp.CodeUnavailable, "the call could not be stored in time, and did not begin: try again"))
}

func (s *State) namedOnlyByKey() bool {
	return s.Started.Fingerprint != "" && !s.Task && !s.Started.Detached && s.Started.Parent == ""
}

// refusedUnderAKey reports whether a call that only its idempotency key names has ended for a passing condition, before its handler ran.
func (s *State) refusedUnderAKey() bool {
	err := s.Finished.Error
	return s.namedOnlyByKey() && s.Runs == 0 && err != nil && passing(err)
}

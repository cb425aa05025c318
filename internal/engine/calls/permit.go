package calls

import (
	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// A handler in another process would wait for two round trips in each step: one to ask whether
// to run it, and one to record it. Where the answer to the first is sure to be yes, the owner
// gives a permit for the next step with the start, or with its reply to a record.

// beginsStored reports whether the next attempt, on the given host, is stored as the call's
// first act. That takes the place of the write that would otherwise come before its first step.
func (m *Machine) beginsStored(host string) bool {
	s := &m.state
	return m.Durable && s.Attempt == 0 && !s.ending() && (m.journal.open || host != m.cfg.Node) &&
		m.storeRefusal() == nil && m.env.Upgraded()
}

// permitEnds returns until when the handler may begin a step without asking, or 0. Call it as the frame leaves.
func (m *Machine) permitEnds() events.Time {
	s, a := &m.state, &m.attempt
	switch {
	case a.host == m.cfg.Node, !m.deciding(), s.ending():
	case !s.Started.Replayable, s.Attempt != 1, !s.acted: // only in a first attempt is every step new
	case len(a.waits)+len(a.postponed) > 0: // it could be suspended with the permit in hand
	case len(s.Requests) >= m.cfg.MaxSteps, m.env.Room() != nil:
	default:
		return m.journal.confirmedAt.Add(Lease)
	}
	return 0
}

// begunByPermit reports whether a request is for a step that is running already, so that it cannot be refused.
func begunByPermit(frame wire.Frame) bool {
	step, isStep := frame.Body.(*wire.Step)
	return isStep && step.Begun
}

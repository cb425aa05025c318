package calls

import (
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// journal tracks what is stored, and holds back what must not leave before it is.
type journal struct {
	log []events.Event
	// open says that the call has its own subject, or is about to. Most calls never do.
	open bool
	// binding says that nothing may get ahead of the store, even if nothing has been promised.
	binding bool
	// sent counts the events of log that have gone to the store.
	sent int
	// stored is the last Seq known stored, and needed the last on which effects wait.
	stored, needed uint64

	writing   bool
	writingTo uint64
	// wroteAt is when the latest write was sent, and confirmedAt when the latest
	// that is known stored was. The owner's lease counts from there.
	wroteAt, confirmedAt events.Time

	effects []effect
}

type effect struct {
	needs uint64
	do    func()
}

// commit opens the journal, and holds all later effects until the events so far are stored.
func (m *Machine) commit() {
	m.journal.open = true
	m.hold()
}

// hold is commit for a call that has a journal, and nothing for one that has not.
func (m *Machine) hold() {
	if m.journal.open {
		m.journal.needed = m.state.Seq
	}
}

// unwritable returns why the call cannot begin to rely on the store, or nil.
// A call that already does waits for the store instead.
func (m *Machine) unwritable() *mcp.Error {
	if m.journal.stored > 0 || m.state.Started.Parent != "" {
		return nil
	}
	return m.env.Writable()
}

// then runs do in its turn, once the committed events are stored.
func (m *Machine) then(do func()) {
	if j := &m.journal; len(j.effects) == 0 && j.stored >= j.needed {
		do()
	} else {
		j.effects = append(j.effects, effect{j.needed, do})
	}
}

// release runs the effects whose turn has come. A call that has promised
// nothing works without the store, so it waits for it only briefly.
func (m *Machine) release() {
	j := &m.journal
	for len(j.effects) > 0 {
		next := j.effects[0]
		if next.needs > j.stored && (m.bound() || !m.passed(j.wroteAt.Add(storePatience))) {
			return
		}
		j.effects[0] = effect{}
		j.effects = j.effects[1:]
		next.do()
	}
	j.effects = nil
}

func (m *Machine) bound() bool {
	return m.state.Promised || m.audience.told || m.journal.binding
}

// write sends the events that have gathered since the last write.
func (m *Machine) write() {
	j := &m.journal
	if !j.open || j.writing || j.sent == len(j.log) {
		return
	}
	record := Record{Events: j.log[j.sent:]}
	if m.state.Finished != nil {
		record = Record{Events: m.summary(m.state.Exposed), Keep: m.retention(), Brief: m.brief(), Log: j.log, Stored: j.sent}
	}
	j.sent, j.writing, j.writingTo, j.wroteAt = len(j.log), true, m.state.Seq, m.now
	m.env.Append(record)
}

// retention is how long the outcome stays on the call's own subject. History keeps it longer.
func (m *Machine) retention() time.Duration {
	s, short := &m.state, min(m.cfg.Grace, m.cfg.Retention)
	switch {
	case s.refusedUnderAKey(): // the key must be free again, whichever node rolls the journal up
		return time.Second
	case !s.Started.Private && s.heardFromOutside(): // a sender may repeat itself
		return m.cfg.Retention
	case !s.Exposed, !s.Promised: // only a stream that was cut, or an owner that was replaced, can ask, and soon
		return short
	case s.Started.Private && !s.Task && s.Started.Fingerprint == "":
		return short
	}
	return m.cfg.Retention
}

// brief reports whether nobody but this owner can ask for the outcome.
func (m *Machine) brief() bool {
	s := &m.state
	return !s.Exposed && s.Epoch == 1 && !s.heardFromOutside()
}

func (s *State) heardFromOutside() bool { return len(s.Signals)+len(s.verdicts) > 0 }

// Stored reports that the record in flight is stored.
func (m *Machine) Stored() {
	j := &m.journal
	j.writing, j.stored, j.confirmedAt = false, j.writingTo, j.wroteAt
	m.tellExposed()
	m.release()
}

// Abandon reports that the machine can write no more: another node owns the
// call, or the store stayed away. What waited for the store never happens.
func (m *Machine) Abandon() {
	m.left, m.abandoned = true, true
	m.journal.effects, m.journal.writing, m.journal.open = nil, false, false
	// A handler elsewhere may go on under the new owner. One here cannot.
	if host := m.attempt.host; host == m.cfg.Node || (host != "" && !m.attempt.granted) {
		m.env.ToHandler(host, wire.Frame{Call: m.state.Started.Call, Attempt: m.attempt.number, Body: &wire.Stop{}})
	}
	m.dismiss()
}

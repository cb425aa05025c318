package calls

import (
	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// A Machine owns one call. Tell it the time with [Machine.At], then what
// happened, then call [Machine.Advance].
//
// All that must survive the machine is in its [State]. The other fields are
// about this owner's connections: who is attached, what is being written, and
// which requests of the running attempt are open.
type Machine struct {
	// Traceparent is passed to handlers.
	Traceparent string
	// Durable says that the handler is likely to record something.
	Durable bool

	cfg   *Config
	env   Env
	state State
	// now is the time of the input in hand, and wake the earliest that Advance found to wait for.
	now, wake events.Time

	journal  journal
	audience audience
	notes    notes
	attempt  attempt
	children map[events.StepID]*child
	// announcing holds the approvals whose announcements are under way.
	announcing map[events.StepID]bool
	// queueing holds the locks whose tickets are being written, or else when to try that again.
	queueing map[events.StepID]events.Time

	// passive is set while a restored call has not been claimed: it answers, and decides nothing.
	passive bool
	// draining asks the machine to leave as soon as it can without harm.
	draining bool
	// left is set once the machine will decide nothing more, and abandoned once it will store nothing more.
	left, abandoned bool
	// lastLease is until when the last owner, if it is in fact alive, may begin steps without a write.
	lastLease events.Time
	// resume makes a suspended handler run although none of its requests has been settled.
	resume bool
	// graceFrom starts the time that the handler of an ending call has to return.
	graceFrom events.Time
	// unplaceable says that the call was cancelled while no host would take it, so that no replay is waited for.
	unplaceable bool
	// impatient says that an operator wants the call to end even if its undos cannot run.
	impatient bool
}

// New starts a call. With task, it is a task from the start.
func New(cfg *Config, env Env, now events.Time, started *events.Started, task bool) *Machine {
	m := &Machine{cfg: cfg, env: env, now: now}
	m.journal.log = make([]events.Event, 0, 3)
	m.audience.listener.Can = started.Request.Client.Can
	m.emit(started)
	if task {
		m.emit(&events.TaskBegan{})
	}
	m.journal.binding = cfg.StoreAll
	if m.state.Promised || cfg.StoreAll {
		m.commit()
	}
	return m
}

// Restore rebuilds a call from its journal. It answers attaches, but changes
// nothing until [Machine.Claim].
func Restore(cfg *Config, env Env, now events.Time, log []events.Event) *Machine {
	m := &Machine{cfg: cfg, env: env, now: now, passive: true}
	for _, e := range log {
		m.state.apply(e)
	}
	m.journal = journal{log: log, open: true, binding: true, sent: len(log), stored: m.state.Seq}
	m.audience = audience{told: m.state.Exposed, listener: wire.Listener{Can: m.state.Started.Request.Client.Can}}
	m.audience.listener.Level = restoredLevel
	m.notes.restore(&m.state, log)
	return m
}

// Claim takes a restored, unfinished call over. If the claim is not stored,
// nothing that follows from it leaves the machine.
func (m *Machine) Claim() {
	m.passive, m.graceFrom = false, m.now
	if !m.state.Released {
		// The last owner sent its last write before this node read it, so its lease
		// has ended by then, whatever the difference between the two clocks.
		m.lastLease = m.now.Add(Lease)
	}
	m.emit(&events.Claimed{Node: m.cfg.Node})
	m.commit()
	if m.state.Host != "" {
		m.adopt()
	}
}

// State returns the call's state, which the caller must not change.
func (m *Machine) State() *State { return &m.state }

// At sets the time of the inputs that follow.
func (m *Machine) At(now events.Time) { m.now = max(m.now, now) }

// Advance does what the inputs and the time call for. It returns when to call
// it again at the latest, or 0, and whether the machine has nothing left to do.
func (m *Machine) Advance() (wake events.Time, done bool) {
	m.wake = 0
	if m.deciding() {
		m.expire()
	}
	if m.deciding() {
		m.schedule()
	}
	m.publish()
	m.write()
	m.release()
	idle := len(m.journal.effects) == 0 && !m.journal.writing
	return m.wake, idle && !m.deciding()
}

// Leaving reports whether the call has been released or abandoned. Attaches must then wait for its next owner.
func (m *Machine) Leaving() bool { return m.abandoned || (m.left && m.state.Finished == nil) }

func (m *Machine) deciding() bool { return !m.left && !m.passive }

// passed reports whether t has come. If not, the machine wakes for it.
func (m *Machine) passed(t events.Time) bool {
	if t != 0 && t <= m.now {
		return true
	}
	m.wake = Earlier(m.wake, t)
	return false
}

// emit records an event. It is the only way in which the state changes.
func (m *Machine) emit(body events.Body) events.Event {
	e := events.Event{Seq: m.state.Seq + 1, At: m.now, Body: body}
	exposed := m.state.Exposed
	m.state.apply(e)
	if m.state.Exposed && !exposed {
		m.audience.exposedAt = e.Seq
	}
	m.journal.log = append(m.journal.log, e)
	m.audience.offer(e)
	return e
}

package calls

import (
	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// A step is settled by the handler: it is told to run the step, and then sends a wire.Record.

func init() {
	kinds[wire.KindStep] = kind{
		identify: (*Machine).identifyStep, open: (*Machine).openStep, binds: whenSettled, byHandler: true,
		settled: (*State).madeSignal, // the state of a callback is made in a step
	}
}

func (*Machine) identifyStep(frame wire.Frame) []identity {
	step := frame.Body.(*wire.Step)
	return []identity{{id: wire.StepID(frame.Branch, step.Name, step.N, step.Undo)}}
}

func (m *Machine) openStep(w *wait) {
	step, id := w.frame.Body.(*wire.Step), w.rows[0].id
	m.attempt.undoes = m.attempt.undoes || step.Undo // an owner that adopted the attempt learns it here
	if step.Begun {
		w.working = true
		return
	}
	if w.working {
		m.toHandler(w.frame.ID, &wire.Reply{Run: true})
		return
	}
	if r := m.state.Requests[id]; step.AtMostOnce && r != nil && r.starts > 0 && r.Attempt != m.attempt.number {
		m.settle(id, failure(events.FailUnknown, "step %q may run at most once, and its process stopped while it ran: its outcome is unknown", id.Name))
		return
	}
	if step.AtMostOnce || w.frame.Order == wire.Ambiguous || m.firstAct() || !m.leaseHolds() {
		m.start(w, 0, "")
		m.commit()
	}
	w.working = true
	m.toHandler(w.frame.ID, &wire.Reply{Run: true})
}

// firstAct reports whether a replayable call is about to have its first effect.
// It must be in the store by then, or nobody would finish it if this node died.
func (m *Machine) firstAct() bool { return m.state.Started.Replayable && !m.state.acted }

// leaseHolds reports whether this node wrote so lately that no other can have
// run a step of the call since. An owner that cannot say so writes before it lets
// a step begin, and thereby learns whether it has been replaced.
func (m *Machine) leaseHolds() bool {
	return m.journal.sent == 0 || (m.journal.confirmedAt != 0 && m.now.Sub(m.journal.confirmedAt) < Lease)
}

func (m *Machine) recordStep(frame wire.Frame, record *wire.Record) {
	id := wire.StepID(frame.Branch, record.Name, record.N, record.Undo)
	for len(m.attempt.waitsOn[id]) > 0 { // the reply to the record is the step's last
		m.forget(m.attempt.waitsOn[id][0])
	}
	result, verdict := events.Result{Value: record.Value, Failure: record.Failure}, events.Result{}
	if err := m.tooLarge("the value of step "+id.String(), len(record.Value)); err != nil {
		result, verdict = failed(err), failed(err)
	}
	if record.Undo && result.Failure != nil && m.retryUndoLater(id, result.Failure) {
		return
	}
	m.settleAs(&events.StepFinished{Step: id, Result: result, InTurn: frame.Order == wire.InTurn})
	reply, number := &wire.Reply{Failure: verdict.Failure}, m.attempt.number
	m.then(func() {
		if m.attempt.number == number {
			reply.PermitMS = max(m.permitEnds().Sub(m.now), 0).Milliseconds()
		}
	})
	m.toHandler(frame.ID, reply)
}

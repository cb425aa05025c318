package calls

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// Cancel tells the call to stop. The first cancel counts, and its undos still run.
func (m *Machine) Cancel(cancelled *events.Cancelled) {
	s := &m.state
	if !m.deciding() || s.ending() {
		return
	}
	m.graceFrom, m.unplaceable = m.now, s.Blocked != nil && m.attempt.host == "" && !s.Suspended || s.paused()
	m.emit(cancelled)
	m.hold()
	m.sendCancel()
	m.withdrawPending(cancelled, always)
}

// sendCancel ends the context of the handler of a call that is ending.
func (m *Machine) sendCancel() {
	if a := &m.attempt; m.state.ending() && a.host != "" && !a.cancelSent {
		a.cancelSent = true
		m.toHandler(0, (*wire.Cancel)(cmp.Or(m.state.Cancelled, callFailed)))
	}
}

// cancelFirst ends the context of a handler that is replayed only to clean up,
// at the point where it had been waiting.
func (m *Machine) cancelFirst(result events.Result) {
	if result.Failure != nil && result.Failure.Code == events.FailCancelled && len(m.attempt.unreached) == 0 {
		m.sendCancel()
	}
}

// checkEnding bounds the time that the handler of an ending call has to return.
// If it is not running, a replayable one is replayed so that it can clean up.
func (m *Machine) checkEnding() {
	s, a := &m.state, &m.attempt
	if a.granted && len(a.unreached) == 0 {
		m.sendCancel()
	}
	cleansUp := s.Started.Replayable && len(s.Requests) > 0 && !m.unplaceable
	grace := m.cfg.CancelGrace
	if a.findsItsUndos() {
		grace = max(grace, undoReplayPatience)
	}
	late := m.passed(m.graceFrom.Add(grace))
	switch {
	case m.impatient && (s.Blocked != nil || m.passed(m.graceFrom.Add(m.cfg.CancelGrace))):
		m.finish(m.endingOutcome())
	case a.undoes, a.host == "" && s.Started.Replayable && s.owesUndos():
	case late && a.replaysToUndo && s.owesUndos() && m.undoLater("its handler does not come to its undos in time"):
	case late, a.host == "" && !cleansUp:
		m.end(m.endingOutcome())
	}
}

func (m *Machine) endingOutcome() *events.Finished {
	if undoing := m.state.Undoing; undoing != nil {
		return &undoing.Outcome
	}
	return cancelledOutcome(m.state.Cancelled, nil)
}

// cancelledResult is the result of a request that comes too late to begin.
func (m *Machine) cancelledResult() events.Result {
	if !m.state.ending() {
		return cancelledBy(lostRace)
	}
	return cancelledBy(cmp.Or(m.state.Cancelled, callFailed))
}

func cancelledOutcome(c *events.Cancelled, partial json.RawMessage) *events.Finished {
	if c.By == events.ByDeadline {
		return &events.Finished{Outcome: events.OutcomeTimeout, Result: partial, Error: mcp.Errorf(mcp.CodeDeadline, "%s", c.Reason)}
	}
	err := mcp.Errorf(mcp.CodeCancelled, "the call was cancelled")
	if c.Reason != "" {
		err.Message += ": " + c.Reason
	}
	return &events.Finished{Outcome: events.OutcomeCancelled, Result: partial, Error: err}
}

// Reject ends a new call with a result that needs no handler.
func (m *Machine) Reject(r *wire.Return) { m.returned(r) }

func (m *Machine) returned(r *wire.Return) {
	if outcome := m.outcomeOf(r); outcome != nil {
		m.end(outcome)
	}
}

// outcomeOf judges what the handler returned. It returns nil if that shows its replay to have diverged.
func (m *Machine) outcomeOf(r *wire.Return) *events.Finished {
	s := &m.state
	if s.Undoing != nil {
		return &s.Undoing.Outcome
	}
	m.checkDeadline()
	result, err := r.Result, r.Error
	if len(result) > m.cfg.MaxPayload {
		result, err = nil, m.resultTooLarge(len(result))
	}
	switch {
	case err != nil && err.Code == mcp.CodeOutcomeUnknown:
		return &events.Finished{Outcome: events.OutcomeUnknown, Error: err}
	case s.Cancelled != nil && r.IsError:
		return cancelledOutcome(s.Cancelled, nil)
	case s.Cancelled != nil:
		return cancelledOutcome(s.Cancelled, result)
	}
	if missed := m.missed(always); missed != nil {
		m.diverged("returned", missed)
		return nil
	}
	switch {
	case (err != nil || r.IsError) && m.failedForTheStore():
		return &events.Finished{Outcome: events.OutcomeFailed, Error: m.attempt.storeless}
	case err != nil:
		return &events.Finished{Outcome: events.OutcomeFailed, Error: err}
	case r.IsError:
		return &events.Finished{Outcome: events.OutcomeToolError, Result: result}
	}
	return &events.Finished{Outcome: events.OutcomeCompleted, Result: result}
}

// resultTooLarge says that the work was done, so that nobody simply calls again.
func (m *Machine) resultTooLarge(size int) *mcp.Error {
	err := m.tooLarge("the tool ran, but its result", size)
	var steps []string
	for id, r := range m.state.Requests {
		if wire.Kind(id.Kind) == wire.KindStep && r.Result != nil && r.Result.Failure == nil {
			steps = append(steps, id.Name)
		}
	}
	slices.Sort(steps)
	steps = slices.Compact(steps)
	if len(steps) > 0 {
		err.Message += fmt.Sprintf(". These steps were done, and the record of call %s has their values: %.500s", m.state.Started.Call, strings.Join(steps, ", "))
	}
	err.Message += ". The tool's author can save a large result in a step, serve it as a resource, and return an mcp.ResourceLink to it"
	return err
}

// failedForTheStore reports whether the handler was refused a journal before it
// did anything, so that its client may safely send the request again.
func (m *Machine) failedForTheStore() bool {
	return m.attempt.storeless != nil && m.state.Started.Replayable && !m.state.Promised && !m.attempt.working()
}

// giveUp ends a call for which there is no host.
func (m *Machine) giveUp(err *mcp.Error) {
	switch {
	case m.state.ending():
		m.finish(m.endingOutcome())
	case m.state.Runs > 0:
		m.unknown("it was interrupted and cannot be replayed: %s", err.Message)
	default:
		m.finish(&events.Finished{Outcome: events.OutcomeFailed, Error: err})
	}
}

func (m *Machine) unknown(format string, args ...any) {
	err := mcp.Errorf(mcp.CodeOutcomeUnknown, "the outcome of %q is unknown: %s", m.state.Started.Target.Name, fmt.Sprintf(format, args...))
	m.finish(&events.Finished{Outcome: events.OutcomeUnknown, Error: err})
}

// finish records the call's outcome. The machine decides nothing after that.
func (m *Machine) finish(finished *events.Finished) {
	if e := m.notes.progress; e.Body != nil && e.Seq == 0 && NoteSize(e) <= maxRecordedNote {
		m.emit(e.Body) // history shows how far the call got; streams have seen it, and skip it
	}
	pending := m.state.Pending
	m.emit(m.state.withUndoReport(finished))
	if j := &m.journal; j.sent == 0 && !m.state.Promised && !m.cfg.StoreAll {
		// Nothing was written and nothing promised, so history is enough.
		j.open, j.needed = false, 0
		for i := range j.effects {
			j.effects[i].needs = 0
		}
	} else if m.state.Exposed && finished.Error != nil && passing(finished.Error) {
		j.binding = true // or the client could be told to try again while a claimant runs the call for it
	}
	m.hold()
	m.publish()
	for _, r := range pending {
		if release := r.kind().release; release != nil {
			release(m, r)
		}
	}
	m.releaseLocks()
	m.stopHandler()
	if !m.journal.open { // or else its last record takes it to history
		m.then(func() { m.env.Archive(m.journal.log) })
	}
	m.left = true
}

package calls

import (
	"slices"
	"strings"

	"github.com/callstead/callstead/events"
)

// State is the fold of a call's events, and nothing else.
type State struct {
	Started          *events.Started
	Created, Updated events.Time
	Seq              uint64

	// Owner is the node that writes the journal, or was the last to if Released.
	Owner    string
	Released bool
	Epoch    int

	// Attempt is the number of the latest attempt, and Host where it runs, if it does.
	Attempt int
	Host    string
	// Runs counts the attempts that may have run the handler.
	Runs int
	losses
	// Suspended says that the handler need not run until one of its requests is settled.
	Suspended bool

	// Blocked says why the call cannot go on, if it cannot, and BlockedSince when the trouble began.
	Blocked      *events.Blocked
	BlockedSince events.Time

	// Promised says that something was recorded on which a client or the
	// handler relies, so that the outcome must be stored before it is told.
	Promised      bool
	Exposed, Task bool

	Progress *events.Progressed
	// Notes counts the recorded progress and log events, and Noted is the cursor after them.
	Notes int
	Noted Cursor

	table
	// Open holds the questions that are not yet closed, in the order in which they were asked.
	Open []*Question
	keys map[string]bool
	// Signals holds the signals in the order in which they were made. signalsByKey also has the callbacks whose questions are yet to be asked.
	Signals      []*Signal
	signalsByKey map[string]*Signal
	// verdicts holds the events whose bodies are events.Decided.
	verdicts []events.Event

	Cancelled *events.Cancelled
	Undoing   *events.Undoing
	Finished  *events.Finished
}

// Fold returns the state that evs lead to.
func Fold(evs []events.Event) *State {
	s := new(State)
	for _, e := range evs {
		s.apply(e)
	}
	return s
}

func (s *State) apply(e events.Event) {
	s.Seq, s.Updated = max(s.Seq, e.Seq), max(s.Updated, e.At)
	switch body := e.Body.(type) {
	case *events.Started:
		s.Started, s.Created, s.Owner, s.Epoch = body, e.At, body.Node, 1
		s.Exposed = body.Fingerprint != "" || body.Detached
		s.Promised = s.Exposed
	case *events.Claimed:
		s.Owner, s.Released = body.Node, false
		s.Epoch++
	case *events.Released:
		s.Released = true
	case *events.Attempted:
		s.Attempt, s.Host = body.Attempt, body.Host
		s.Runs++
		s.acted, s.Promised = s.acted || body.Acts, s.Promised || body.Acts
		s.began(body, e.At)
		s.unblock()
		s.Suspended = false
	case *events.Interrupted:
		s.interrupted(body.Why, e.At)
	case *events.Tried:
		s.tried(body, e.At)
	case *events.Blocked:
		s.Blocked, s.BlockedSince, s.Promised = body, Earlier(s.BlockedSince, e.At), true
		s.Suspended = s.Suspended || s.paused()
	case *events.Unblocked:
		s.unblock()
	case *events.Exposed:
		s.Exposed = true
	case *events.TaskBegan:
		s.Task, s.Exposed, s.Promised = true, true, true
	case *events.Progressed:
		s.Progress = body
		s.Notes++
		s.Noted.Advance(e)
	case *events.Logged:
		s.Notes++
		s.Noted.Advance(e)
	case *events.StepStarted:
		s.started(body, e)
	case *events.StepFinished:
		s.finishedStep(body, e)
	case *events.Asked:
		s.asked(body, e)
	case *events.Accepted:
		if q := s.open(body.Key); q != nil {
			q.Accepted = true
		}
	case *events.Answered:
		s.answered(body, e)
	case *events.Signalled:
		s.signalled(body, e)
	case *events.Announced:
		s.announced(body)
	case *events.Decided:
		s.verdicts = append(s.verdicts, e)
	case *events.Cancelled:
		s.unblock()
		s.Cancelled, s.Suspended = body, false
	case *events.Undoing:
		s.unblock()
		s.Undoing, s.Suspended, s.Losses = body, false, 0
	case *events.Finished:
		s.Finished, s.Host, s.Open, s.Pending, s.Blocked = body, "", nil, nil, nil
	}
}

func (s *State) interrupted(why events.Interruption, at events.Time) {
	s.Host, s.Suspended = "", why == events.Suspended || why == events.SuspendedOnCalls
	switch why {
	case events.Refused:
		s.Runs--
	case events.Lost:
		s.lostAt(at)
	}
}

func (s *State) unblock() {
	if s.paused() {
		s.Suspended, s.Losses = false, 0
	}
	s.Blocked = nil
	if s.Undoing == nil { // an undo that keeps failing is one trouble, however often it is tried
		s.BlockedSince = 0
	}
}

// paused reports whether the handler must not run until a time has come or an operator says so.
func (s *State) paused() bool { return s.Blocked != nil && s.Blocked.Until != 0 }

// ending reports whether the call has been told to stop or has failed, so that it begins nothing but its undos.
func (s *State) ending() bool { return s.Cancelled != nil || s.Undoing != nil }

// Waiting reports whether the call waits for someone else: a person, another call or an outside system.
func (s *State) Waiting() bool {
	for _, r := range s.Pending {
		if r.kind().waitsForOthers {
			return true
		}
	}
	return false
}

// WaitsFor says in a sentence what holds the call up that its client cannot see, or returns "".
func (s *State) WaitsFor() string {
	if s.Blocked != nil { // the reason is for operators
		return "The server cannot go on with the call just now. It tries again by itself, and its operator can see why."
	}
	var sentences []string
	for _, r := range s.Pending {
		if explain := r.kind().explain; explain != nil && len(sentences) < maxExplained {
			sentences = append(sentences, explain(r))
		}
	}
	return strings.Join(slices.Compact(sentences), " ")
}

const maxExplained = 3

// Due returns when a suspended call next needs an owner, or 0 if only a message can make it so.
func (s *State) Due() events.Time {
	if s.needsOwner() {
		return s.Updated
	}
	return s.nextDeadline()
}

func (s *State) nextDeadline() (due events.Time) {
	if !s.ending() {
		due = s.Started.Deadline
	}
	for _, r := range s.Pending {
		due = Earlier(due, Earlier(r.Due, r.announceAt()))
	}
	if s.Blocked != nil {
		due = Earlier(due, s.Blocked.Until)
	}
	return due
}

// Earlier returns the earlier of two times, of which 0 is never.
func Earlier(a, b events.Time) events.Time {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

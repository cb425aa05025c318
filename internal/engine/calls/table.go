package calls

import (
	"iter"
	"slices"
	"strings"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// A Request is a row of the table: one thing that the handler has asked for.
// It is opened once and settled once, and its result never changes after that.
type Request struct {
	ID events.StepID
	// Attempt is the one that opened it, or the last to start it if it is a step.
	Attempt int
	Opened  events.Time
	// Due is when time settles it, or 0.
	Due events.Time
	// Detail is as in events.StepStarted.
	Detail string
	// Result is nil until it is settled.
	Result *events.Result
	// Question is set for a question.
	Question *Question

	// match is its identity to a replay, which differs from ID where a number in that depends on timing.
	match  events.StepID
	inTurn bool
	// starts counts the recorded starts of a step, and is 1 for a lock that has its ticket.
	starts int
	// announcements counts the tries to announce an approval, and announceAgain is when the next is due.
	announcements int
	announceAgain events.Time
}

func (r *Request) kind() kind { return kinds[wire.Kind(r.ID.Kind)] }

// table is the part of a [State] that holds its requests.
type table struct {
	Requests map[events.StepID]*Request
	// Pending holds the open requests that someone other than the handler will settle, the first due first.
	Pending []*Request

	// matched finds the requests whose match differs from their ID.
	matched map[events.StepID]*Request
	// ambiguous holds the identities, without their numbers, whose requests overlapped.
	ambiguous map[events.StepID]bool
	// acted says that the handler has, or may have, begun something other than a question.
	acted bool
	// undos and locks hold the rows of those kinds in order, since they matter until the call ends.
	undos, locks []*Request
	// settledAt gives, for each branch, the Seq of the event that last settled a request in it or below it.
	settledAt map[string]uint64
	// winners gives the path of the winning branch of each decided race, by the race's path.
	winners map[string]string
}

// identify returns the row that a replay knows by the given identity, or nil.
func (t *table) identify(match events.StepID) *Request {
	if r := t.matched[match]; r != nil {
		return r
	}
	if r := t.Requests[match]; r != nil && r.match == match {
		return r
	}
	return nil
}

// row returns the row of id, which it adds if there is none.
func (s *State) row(id events.StepID, at events.Time) *Request {
	r := s.Requests[id]
	if r == nil {
		r = &Request{ID: id, match: id, Attempt: s.Attempt, Opened: at}
		put(&s.Requests, id, r)
	}
	s.Promised = true
	return r
}

func (t *table) index(r *Request, match string, n int, ambiguous bool) {
	if match != "" {
		r.match.Name, r.match.N = match, n
		put(&t.matched, r.match, r)
	}
	if ambiguous {
		put(&t.ambiguous, unnumbered(r.match), true)
	}
}

func unnumbered(id events.StepID) events.StepID {
	id.N = 0
	return id
}

func (s *State) started(body *events.StepStarted, e events.Event) {
	known := s.Requests[body.Step] != nil
	r := s.row(body.Step, e.At)
	r.Attempt, s.acted = s.Attempt, true
	if known || wire.Kind(r.ID.Kind) == wire.KindStep { // an undo is first registered, and started only later
		r.starts++
	}
	if known {
		s.index(r, "", 0, body.Ambiguous)
		return
	}
	r.Due, r.Detail, r.inTurn = body.Until, body.Detail, body.InTurn
	s.index(r, body.Match, body.MatchN, body.Ambiguous)
	if added := r.kind().added; added != nil {
		added(s, r)
	}
	if !r.kind().byHandler {
		s.await(r)
	}
}

// await keeps Pending in the order in which time settles its requests, so that
// those which are overdue together are settled in that order too.
func (t *table) await(r *Request) {
	i := len(t.Pending)
	for i > 0 && r.Due != 0 && (t.Pending[i-1].Due == 0 || t.Pending[i-1].Due > r.Due) {
		i--
	}
	t.Pending = slices.Insert(t.Pending, i, r)
}

func (s *State) finishedStep(body *events.StepFinished, e events.Event) {
	r := s.row(body.Step, e.At)
	r.inTurn, s.acted = r.inTurn || body.InTurn, true
	s.settle(r, &body.Result, e)
	if settled := r.kind().settled; settled != nil {
		settled(s, r)
	}
}

func (s *State) settle(r *Request, result *events.Result, e events.Event) {
	r.Result = result
	if i := slices.Index(s.Pending, r); i >= 0 {
		s.Pending = slices.Delete(s.Pending, i, i+1)
	}
	for branch := range ancestry(r.ID.Branch) {
		put(&s.settledAt, branch, e.Seq)
	}
	s.Losses, s.Suspended = 0, s.paused()
	if s.Blocked == nil {
		s.BlockedSince = 0
	}
}

// needsOwner reports whether a pending request is settled only while a node has the call in memory.
func (t *table) needsOwner() bool {
	return slices.ContainsFunc(t.Pending, func(r *Request) bool { return r.kind().needsOwner != nil && r.kind().needsOwner(r) })
}

// ancestry yields the path of a branch and those of the branches above it, apart from the handler's own.
func ancestry(branch string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for path := branch; path != "" && yield(path); {
			path = parentOf(path)
		}
	}
}

func parentOf(branch string) string { return branch[:max(strings.LastIndexByte(branch, '/'), 0)] }

// put sets a key of a map that it makes if need be: most calls need none.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

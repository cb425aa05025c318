package calls

import (
	"cmp"
	"slices"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A kind is all that is particular to one kind of request. Only open is required.
type kind struct {
	// identify names the rows that a request is about. A kind without it records nothing.
	identify func(*Machine, wire.Frame) []identity
	// open carries out a request that has no result yet. It runs again if the
	// request is sent again, postponed or replayed, and must then do no harm.
	open func(*Machine, *wait)
	// reply gives the handler the results of its rows. By default it is the result of the only row.
	reply func(*Machine, []*Request) *wire.Reply

	// advance acts on a pending row after every input. By default the row times out when it is due.
	advance func(*Machine, *Request)
	// withdraw ends a pending row that nobody will wait for. By default the row is settled as cancelled.
	withdraw func(*Machine, *Request, *events.Cancelled)
	// release frees what a pending row holds outside the journal, when its call has ended.
	release func(*Machine, *Request)

	// added and settled keep what the [State] knows of the kind beyond its rows.
	added, settled func(*State, *Request)

	// binds reports whether a replay that never comes to the row has diverged.
	binds func(*Request) bool
	// needsOwner reports whether a pending row is settled only while a node has the call in memory.
	needsOwner func(*Request) bool
	// explain tells a client what a pending row waits for, where the client cannot see that itself.
	explain func(*Request) string
	// byHandler says that the handler's own code settles the request, so that it is never pending.
	byHandler bool
	// waitsForOthers makes the call count as waiting, not running, while the request is pending.
	waitsForOthers bool
	// cleansUp says that the request is for what has already happened. So it is taken
	// even from a call or a branch that is ending, or that has no room for anything new.
	cleansUp bool
}

// kinds is filled by the init function of each kind's file.
var kinds = map[wire.Kind]kind{}

func always(*Request) bool        { return true }
func whenSettled(r *Request) bool { return r.Result != nil }

// An identity names a row, which may not exist yet.
type identity struct {
	id events.StepID
	// match and matchN are as in events.StepStarted.
	match  string
	matchN int
}

// named is identify for a kind whose requests have a name and a number that no timing changes.
func named(frame wire.Frame, kind wire.Kind, name string, n int) []identity {
	return []identity{{id: events.StepID{Branch: frame.Branch, Kind: string(kind), Name: name, N: n}}}
}

// A wait is a request of the running attempt that has had no last reply.
type wait struct {
	frame wire.Frame
	rows  []identity
	// working says that the handler or this node is at work on it, so that the handler cannot be suspended.
	working bool
}

func (w *wait) kind() kind { return kinds[w.frame.Body.(wire.Request).Kind()] }

// request takes a request of the running attempt. Every kind goes this one way.
func (m *Machine) request(frame wire.Frame) {
	a := &m.attempt
	if w := a.waits[frame.ID]; w != nil {
		w.kind().open(m, w)
		return
	}
	w := &wait{frame: frame}
	k := w.kind()
	if k.identify != nil {
		w.rows = k.identify(m, frame)
		if !m.recognise(w) || m.replyIfSettled(w) || !begunByPermit(frame) && !m.mayBegin(w) {
			return
		}
	}
	put(&a.waits, frame.ID, w)
	for _, row := range w.rows {
		put(&a.waitsOn, row.id, append(a.waitsOn[row.id], w))
	}
	k.open(m, w)
}

// mayBegin decides about a request that has no result. If it says no, the
// request has been refused or postponed, or the call has ended.
func (m *Machine) mayBegin(w *wait) bool {
	s, a := &m.state, &m.attempt
	isNew := slices.ContainsFunc(w.rows, func(row identity) bool { return !m.opened(row.id) })
	k := kinds[wire.Kind(w.rows[0].id.Kind)]
	// A nested call that was withdrawn stays pending while it winds down. A replay waits
	// for it as the first attempt would, unless the time for that has passed and the undos are due.
	windsDown := !isNew && !k.byHandler && s.Undoing == nil
	if !k.cleansUp && !windsDown && (s.ending() || s.lost(w.frame.Branch)) {
		m.reply(w.frame.ID, m.cancelledResult())
		return false
	}
	used := len(s.Requests) + len(a.waits) + len(a.postponed)
	if k.cleansUp {
		used = len(s.undos)
	}
	switch {
	case !isNew:
		return true
	case !m.inTurn(w):
		return false
	case used >= m.cfg.MaxSteps:
		m.reply(w.frame.ID, failed(mcp.Errorf(mcp.CodeLimit, "the call has reached the limit of %d steps and questions (--max-steps)", m.cfg.MaxSteps)))
		return false
	case m.handingOver():
		m.postpone(w, nil)
		return false
	}
	return m.mayRecord(w)
}

// mayRecord reports whether the store can take a new request. If it cannot, a
// call that has begun waits, and any other is refused.
func (m *Machine) mayRecord(w *wait) bool {
	var tooOld *mcp.Error
	if w.frame.Format() > events.Format {
		tooOld = m.env.RequireFormat(m.state.Started.Target.Name)
	}
	switch full := m.storeRefusal(); {
	case tooOld == nil && (full == nil || w.kind().cleansUp && m.begun()):
		return true
	case m.begun() || (tooOld == nil && w.kind().cleansUp):
		m.postpone(w, cmp.Or(tooOld, full))
	case tooOld != nil:
		m.finish(&events.Finished{Outcome: events.OutcomeFailed, Error: tooOld})
	default:
		m.attempt.storeless = full
		m.reply(w.frame.ID, failed(full))
	}
	return false
}

// opened reports whether a row is there to be waited for. A question that was withdrawn can be asked anew.
func (m *Machine) opened(id events.StepID) bool {
	r := m.state.Requests[id]
	return r != nil && !r.withdrawn()
}

func (r *Request) withdrawn() bool {
	return r.Question != nil && r.Result != nil && r.Result.Failure != nil && r.Result.Failure.Code == events.FailWithdrawn
}

// openRow records the only row of a request, unless that is there already, and returns it.
func (m *Machine) openRow(w *wait, until events.Time, detail string) *Request {
	if id := w.rows[0].id; m.state.Requests[id] == nil {
		m.start(w, until, detail)
		m.commit()
	}
	return m.state.Requests[w.rows[0].id]
}

func (m *Machine) start(w *wait, until events.Time, detail string) {
	row, order := w.rows[0], w.frame.Order
	m.exposeIfResumable() // in the same write, so that a takeover waits for the client
	m.emit(&events.StepStarted{
		Step: row.id, Until: until, Detail: detail, Match: row.match, MatchN: row.matchN,
		InTurn: order == wire.InTurn, Ambiguous: order == wire.Ambiguous,
	})
}

// settle records the result of a request, unless it has one, and replies to whoever waits for it.
func (m *Machine) settle(id events.StepID, result events.Result) {
	m.settleAs(&events.StepFinished{Step: id, Result: result})
}

func (m *Machine) settleAs(finished *events.StepFinished) {
	if r := m.state.Requests[finished.Step]; r != nil && r.Result != nil {
		return
	}
	m.exposeIfResumable()
	m.emit(finished)
	m.commit()
	m.notify(finished.Step)
}

// notify replies to the waits on a row that has been settled, if they wait for nothing else.
func (m *Machine) notify(id events.StepID) {
	for _, w := range slices.Clone(m.attempt.waitsOn[id]) {
		m.replyIfSettled(w)
	}
}

func (m *Machine) replyIfSettled(w *wait) bool {
	rows := make([]*Request, len(w.rows))
	for i, row := range w.rows {
		rows[i] = m.state.Requests[row.id]
		if !m.opened(row.id) || rows[i].Result == nil {
			return false
		}
	}
	m.forget(w)
	for _, r := range rows {
		m.cancelFirst(*r.Result)
	}
	if reply := w.kind().reply; reply != nil {
		m.toHandler(w.frame.ID, reply(m, rows))
	} else {
		m.toHandler(w.frame.ID, &wire.Reply{Value: rows[0].Result.Value, Failure: rows[0].Result.Failure})
	}
	return true
}

// answerWait replies to a wait with a result that is not recorded.
func (m *Machine) answerWait(w *wait, result events.Result) {
	m.forget(w)
	m.reply(w.frame.ID, result)
}

func (m *Machine) forget(w *wait) {
	a := &m.attempt
	delete(a.waits, w.frame.ID)
	for _, row := range w.rows {
		if others := slices.DeleteFunc(a.waitsOn[row.id], func(other *wait) bool { return other == w }); len(others) > 0 {
			a.waitsOn[row.id] = others
		} else {
			delete(a.waitsOn, row.id)
		}
	}
}

func (m *Machine) reply(request uint64, result events.Result) {
	m.cancelFirst(result)
	m.toHandler(request, &wire.Reply{Value: result.Value, Failure: result.Failure})
}

// advancePending lets each pending request act on the time, and on all that has changed.
func (m *Machine) advancePending() {
	for i := 0; i < len(m.state.Pending); {
		r := m.state.Pending[i]
		if advance := r.kind().advance; advance != nil {
			advance(m, r)
		} else if m.passed(r.Due) {
			m.settle(r.ID, timedOut(r))
		}
		if r.Result == nil { // or else the next has taken its place
			i++
		}
	}
}

// withdrawPending ends the pending requests that match.
func (m *Machine) withdrawPending(why *events.Cancelled, match func(*Request) bool) {
	for _, r := range slices.Clone(m.state.Pending) {
		switch withdraw := r.kind().withdraw; {
		case r.Result != nil || !match(r):
		case withdraw != nil:
			withdraw(m, r, why)
		default:
			m.settle(r.ID, cancelledBy(why))
		}
	}
	m.retryPostponed()
}

package calls

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/schema"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A signal has two kinds of request. Making it is settled at once, and from then
// on the journal takes its deliveries, whatever the handler is doing. An await is
// settled by one of those. The state of a callback is a signal too, until its
// question is asked: it keeps a browser that comes back early.

func init() {
	kinds[wire.KindSignal] = kind{identify: (*Machine).identifySignal, open: (*Machine).makeSignal, settled: (*State).madeSignal, binds: always}
	kinds[wire.KindAwait] = kind{
		identify: (*Machine).identifyAwait, open: (*Machine).openAwait, reply: (*Machine).delivered,
		advance: (*Machine).endAwait, binds: whenSettled, waitsForOthers: true,
		explain: func(r *Request) string {
			return "Waiting for the signal " + strconv.Quote(r.ID.Name) + " from an outside system."
		},
	}
}

const (
	// DefaultWait is how long a call waits for a signal or an approval, unless it says otherwise.
	DefaultWait = 7 * 24 * time.Hour
	// maxDeliveries bounds the deliveries of one signal, and Config.MaxPayload their bytes.
	maxDeliveries = 100
)

// ErrEnded refuses a signal or a verdict that comes too late.
var ErrEnded = mcp.Errorf(mcp.CodeCancelled, "the call has ended or was cancelled, and waits for nothing more")

// A Signal is a signal that the handler has made, and what has been sent to it.
type Signal struct {
	wire.MadeSignal
	// ID is that of the request that made it.
	ID events.StepID
	// deliveries holds events whose bodies are events.Signalled.
	deliveries []events.Event
	bytes      int
}

// awaited is the Detail of an await.
type awaited struct {
	Key  string `json:"key"`
	Skip int    `json:"skip,omitempty"`
}

// madeSignal takes note of a settled request, if it made a signal or a callback.
func (s *State) madeSignal(r *Request) {
	if wire.Kind(r.ID.Kind) == wire.KindStep && r.ID.Name != wire.CallbackStep {
		return
	}
	signal := Signal{ID: r.ID}
	switch wire.Kind(r.ID.Kind) {
	case wire.KindSignal:
		_ = json.Unmarshal(r.Result.Value, &signal.MadeSignal) // one that failed, or that history has cut, has no key
		if signal.Key != "" {
			s.Signals = append(s.Signals, &signal)
		}
	case wire.KindStep:
		var callback struct{ State string }
		if json.Unmarshal(r.Result.Value, &callback) == nil {
			signal.Key = Digest(callback.State)
		}
	}
	if signal.Key != "" {
		put(&s.signalsByKey, signal.Key, &signal)
	}
}

func (s *State) signalled(body *events.Signalled, e events.Event) {
	if signal := s.signalsByKey[body.Key]; signal != nil {
		signal.deliveries = append(signal.deliveries, e)
		signal.bytes += len(body.Value) + len(body.Sealed)
	}
}

// SignalAt returns the signal whose URL ends in the given text, or nil.
func (s *State) SignalAt(secret string) *Signal {
	if signal := s.signalsByKey[Digest(secret)]; signal != nil && wire.Kind(signal.ID.Kind) == wire.KindSignal {
		return signal
	}
	return nil
}

// Repeats reports whether the call has had a delivery before. Once the call is
// ending nothing checks the headers any more, so the value alone decides.
func (s *State) Repeats(sent *events.Signalled) bool {
	signal := s.signalsByKey[sent.Key]
	return signal != nil && slices.ContainsFunc(signal.deliveries, func(e events.Event) bool {
		had := e.Body.(*events.Signalled)
		return had.Digest == sent.Digest && (had.Exact == sent.Exact || s.over())
	})
}

func (s *State) over() bool { return s.ending() || s.Finished != nil }

// signalSummary returns the events by which a sender's value is checked, and a repeat is known.
func (s *State) signalSummary() (evs []events.Event) {
	for _, signal := range s.Signals {
		made, _ := schema.Marshal(wire.MadeSignal{Key: signal.Key, Schema: signal.Schema, Raw: signal.Raw}) // it was read from JSON
		evs = append(evs, events.Event{At: s.Updated, Body: &events.StepFinished{Step: signal.ID, Result: events.Result{Value: made}}})
		for _, e := range signal.deliveries {
			had := e.Body.(*events.Signalled)
			evs = append(evs, events.Event{At: e.At, Body: &events.Signalled{Name: had.Name, Key: had.Key, Digest: had.Digest, Exact: had.Exact}})
		}
	}
	return evs
}

func (*Machine) identifySignal(frame wire.Frame) []identity {
	signal := frame.Body.(*wire.Signal)
	return named(frame, wire.KindSignal, signal.Name, signal.N)
}

func (m *Machine) makeSignal(w *wait) {
	if w.frame.Order == wire.Ambiguous {
		m.openRow(w, 0, "")
	}
	result := m.newSignal(w.frame.Body.(*wire.Signal))
	m.settleAs(&events.StepFinished{Step: w.rows[0].id, Result: result, InTurn: w.frame.Order == wire.InTurn})
}

func (m *Machine) newSignal(signal *wire.Signal) events.Result {
	if m.cfg.SignalURL == "" {
		return failure(events.FailUnavailable, "no signal can reach this node: it needs an HTTP address, or --public-url")
	}
	if err := m.tooLarge("the schema of a signal", len(signal.Schema)); err != nil {
		return failed(err)
	}
	secret := m.state.Started.Call + "." + signal.Secret
	made, err := schema.Marshal(wire.MadeSignal{URL: m.cfg.SignalURL + secret, Key: Digest(secret), Schema: signal.Schema, Raw: signal.Raw})
	if err != nil {
		return failure(events.FailInvalid, "the schema of signal %q is not JSON: %v", signal.Name, err)
	}
	return events.Result{Value: made}
}

// takeSignal stores a delivery, unless it is a repeat.
func (m *Machine) takeSignal(sent *events.Signalled) *mcp.Error {
	s := &m.state
	signal := s.signalsByKey[sent.Key]
	switch {
	case signal == nil:
		return ErrNotFound
	case s.Repeats(sent):
		return nil
	case s.over() || !m.deciding():
		return ErrEnded
	case len(signal.deliveries) == 0: // it may be what lets the call end, so even a full store takes it
	case len(signal.deliveries) >= maxDeliveries || signal.bytes+len(sent.Value)+len(sent.Sealed) > m.cfg.MaxPayload:
		return mcp.Errorf(mcp.CodeLimit, "the signal has had %d different deliveries, of %d bytes in all, and takes no more: the limits are %d and %d (--max-message-size)",
			len(signal.deliveries), signal.bytes, maxDeliveries, m.cfg.MaxPayload)
	case m.env.Room() != nil:
		return m.env.Room()
	}
	m.emit(sent)
	m.commit()
	m.advancePending()
	return nil
}

func (*Machine) identifyAwait(frame wire.Frame) []identity {
	await := frame.Body.(*wire.Await)
	return named(frame, wire.KindAwait, await.Name, await.N)
}

func (m *Machine) openAwait(w *wait) {
	await, before := w.frame.Body.(*wire.Await), w.rows[0].id
	if !m.mayWait(w) {
		return
	}
	before.N--
	until := m.waitUntil(await.TimeoutMS)
	if r := m.state.Requests[before]; r != nil && await.Skip > 0 {
		until = r.Due
	}
	detail, _ := json.Marshal(awaited{await.Key, max(await.Skip, 0)}) // a string and a number always marshal
	m.endAwait(m.openRow(w, until, string(detail)))
}

// mayWait postpones a new request while its tenant has as many waiting calls as it may.
func (m *Machine) mayWait(w *wait) bool {
	if m.opened(w.rows[0].id) {
		return true
	}
	err := m.env.MayAsk()
	switch {
	case err == nil:
	case m.begun():
		m.postpone(w, err)
	default:
		m.answerWait(w, failed(err))
	}
	return err == nil
}

func (m *Machine) waitUntil(timeoutMS int64) events.Time {
	if timeoutMS > 0 {
		return m.after(timeoutMS)
	}
	return m.now.Add(DefaultWait)
}

// delivery returns the event that settles an await, if that has come.
func (s *State) delivery(r *Request) (events.Event, bool) {
	var want awaited
	_ = json.Unmarshal([]byte(r.Detail), &want) // openAwait wrote it
	if signal := s.signalsByKey[want.Key]; signal != nil && want.Skip < len(signal.deliveries) {
		return signal.deliveries[want.Skip], true
	}
	return events.Event{}, false
}

func (m *Machine) endAwait(r *Request) {
	if _, came := m.state.delivery(r); came {
		m.settle(r.ID, events.Result{})
	} else if m.passed(r.Due) {
		m.settle(r.ID, failure(events.FailTimeout, "signal %q did not come in time", r.ID.Name))
	}
}

// delivered is the reply to an await.
func (m *Machine) delivered(rows []*Request) *wire.Reply {
	e, came := m.state.delivery(rows[0])
	if failure := rows[0].Result.Failure; failure != nil || !came {
		return &wire.Reply{Failure: failure}
	}
	sent := e.Body.(*events.Signalled)
	var delivery wire.Delivery
	// Once its key has been rotated away, the body is gone. A check that is
	// recorded does not need it, and one that is not will reject the delivery.
	if sent.Sealed != "" {
		raw, _ := m.env.Unseal(sent.Sealed)
		_ = json.Unmarshal([]byte(raw), &delivery)
	}
	delivery.Value, delivery.Time, delivery.Operator = sent.Value, e.At, sent.Operator
	value, _ := schema.Marshal(delivery) // the value was checked when it came
	return &wire.Reply{Value: value}
}

// keepEarlyBrowser reports whether it has stored a browser whose question is yet to be asked.
func (m *Machine) keepEarlyBrowser(b *Browser) bool {
	signal := m.state.signalsByKey[Digest(b.State)]
	if signal == nil || wire.Kind(signal.ID.Kind) != wire.KindStep || len(signal.deliveries) > 0 || m.state.ending() || m.env.RequireFormat("an early callback") != nil {
		return false
	}
	m.emit(&events.Signalled{Key: signal.Key, Sealed: b.Sealed})
	m.commit()
	return true
}

// earlyBrowser returns the sealed URL with which the browser of a callback has come back, or "".
func (s *State) earlyBrowser(callback string) string {
	if signal := s.signalsByKey[callback]; signal != nil && len(signal.deliveries) > 0 {
		return signal.deliveries[0].Body.(*events.Signalled).Sealed
	}
	return ""
}

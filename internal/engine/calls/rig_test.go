package calls_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/protocol/question"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

// A rig drives one call by hand, and notes what its machine does.
type rig struct {
	cfg               *calls.Config
	crowded, upgraded bool
	*testing.T
	m         *calls.Machine
	now, wake events.Time
	done      bool

	// While stalled, the write in flight is not acknowledged. While queued, no host has room.
	stalled, queued          bool
	unwritable, full, tooOld *mcp.Error
	flying, last             *calls.Record
	stored                   []events.Event

	// order is that of the frames that the handler sends.
	order     wire.Order
	requests  uint64
	frames    []wire.Frame
	heard     []events.Event
	refusals  []*mcp.Error
	commands  []calls.Command
	announced []*calls.Approval
}

var clientAddr = calls.Addr{Node: "a", ID: "client"}

func newRig(t *testing.T, prepare ...func(*rig, *events.Started)) *rig {
	r := &rig{T: t, now: epoch, cfg: config("a")}
	started := (&tool{name: "tool", replayable: true}).started("call", r.now)
	for _, f := range prepare {
		f(r, started)
	}
	started.Node = "a"
	r.m = calls.New(r.cfg, r, r.now, started, false)
	r.attach(calls.Command{})
	return r
}

func (r *rig) Writable() *mcp.Error                        { return r.unwritable }
func (r *rig) Room() *mcp.Error                            { return r.full }
func (r *rig) RequireFormat(string) *mcp.Error             { return r.tooOld }
func (r *rig) Crowded() bool                               { return r.crowded }
func (r *rig) MayAsk() *mcp.Error                          { return nil }
func (r *rig) Announce(_ events.StepID, a *calls.Approval) { r.announced = append(r.announced, a) }
func (r *rig) Unlist(*calls.Approval)                      {}
func (r *rig) Upgraded() bool                              { return r.upgraded }
func (r *rig) Enqueue(events.StepID, calls.Ticket)         {}
func (r *rig) Dequeue(calls.Ticket)                        {}
func (r *rig) Archive([]events.Event)                      {}
func (r *rig) Append(record calls.Record)                  { r.flying, r.last = &record, &record }
func (r *rig) ToHandler(_ string, frame wire.Frame)        { r.frames = append(r.frames, frame) }
func (r *rig) Unseal(url string) (string, error)           { return url, nil }

func (r *rig) Describe(string) (json.RawMessage, bool)              { return json.RawMessage(`{}`), false }
func (r *rig) CanHandOver(bool) bool                                { return true }
func (r *rig) Session(wire.Frame)                                   {}
func (r *rig) TellChild(_ events.StepID, c calls.Command)           { r.commands = append(r.commands, c) }
func (r *rig) StartChild(events.StepID, *wire.Invoke, calls.Attach) {}

func (r *rig) Place(int, time.Duration) string {
	if r.queued {
		return ""
	}
	return "worker"
}

func (r *rig) Deliver(_ calls.Addr, d *calls.Delivery) {
	r.heard = append(r.heard, d.Events...)
	if d.Error != nil {
		r.refusals = append(r.refusals, d.Error)
	}
}

func (r *rig) advance() {
	for {
		r.wake, r.done = r.m.Advance()
		if r.flying == nil || r.stalled {
			return
		}
		r.stored, r.flying = append(r.stored, r.flying.Events...), nil
		r.m.Stored()
	}
}

// wait lets time pass, and wakes the machine only when it has asked to be.
func (r *rig) wait(d time.Duration) {
	until := r.now.Add(d)
	for r.wake != 0 && r.wake <= until {
		r.m.At(r.wake)
		r.advance()
	}
	r.now = until
	r.m.At(until)
}

func (r *rig) attach(command calls.Command) {
	listener := wire.Listener{Can: mcp.CanListRoots | mcp.CanAskURL, Level: mcp.LevelInfo}
	r.m.Attach(clientAddr, &calls.Attach{Caller: ann, Command: command, Listener: listener})
	r.advance()
}

func (r *rig) answer(key, answer string) {
	r.attach(calls.Command{Answers: map[string]events.Result{key: {Value: json.RawMessage(answer)}}})
}

// handler sends a frame of the current attempt, and returns its id.
func (r *rig) handler(body wire.Body) uint64 {
	return r.send(wire.Frame{Order: r.order, Body: body})
}

func (r *rig) send(frame wire.Frame) uint64 {
	r.requests++
	frame.Attempt, frame.ID = r.m.State().Attempt, r.requests
	r.m.FromHandler(frame)
	r.advance()
	return r.requests
}

func (r *rig) step(name string) {
	r.handler(&wire.Step{Name: name})
	r.handler(&wire.Record{Name: name, Value: json.RawMessage(`1`)})
}

func (r *rig) ask(key, topic string) uint64 {
	return r.handler(&wire.Ask{Questions: []wire.Question{{Key: key, Method: question.Roots, Params: fmt.Appendf(nil, `{"topic":%q}`, topic)}}})
}

// takeOver replaces the machine with another node's, which knows only what was stored.
func (r *rig) takeOver() {
	r.m, r.flying, r.frames = calls.Restore(config("b"), r, r.now, slices.Clone(r.stored)), nil, nil
	r.m.Claim()
	r.attach(calls.Command{})
}

// reply returns the answer to a handler's request, or nil.
func (r *rig) reply(id uint64) *wire.Reply {
	for _, frame := range r.frames {
		if reply, ok := frame.Body.(*wire.Reply); ok && frame.ID == id {
			return reply
		}
	}
	return nil
}

func (r *rig) starts() (n int) {
	for _, frame := range r.frames {
		if _, ok := frame.Body.(*wire.Start); ok {
			n++
		}
	}
	return n
}

func (r *rig) wantOutcome(want events.Outcome) *events.Finished {
	r.Helper()
	finished := only[*events.Finished](r.heard)
	if len(finished) != 1 || finished[0].Outcome != want {
		r.Fatalf("the client heard %d outcomes and the state has %+v, want one that is %s", len(finished), r.m.State().Finished, want)
	}
	return finished[0]
}

func only[B events.Body](evs []events.Event) (bodies []B) {
	for _, e := range evs {
		if body, ok := e.Body.(B); ok {
			bodies = append(bodies, body)
		}
	}
	return bodies
}

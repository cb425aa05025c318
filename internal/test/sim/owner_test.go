package sim

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/ownership"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

func config(node string) *calls.Config {
	return &calls.Config{
		Node: node, Grace: 10 * time.Second, CancelGrace: 2 * time.Second, QuestionTimeout: 15 * time.Second,
		SuspendAfter: time.Second, Retention: time.Hour, BlockedTimeout: 5 * time.Minute,
		MaxAttempts: 20, MaxSteps: 1000, MaxPayload: 1 << 20,
	}
}

var (
	errShuttingDown = mcp.Errorf(mcp.CodeUnavailable, "the node is shutting down")
	errFull         = mcp.Errorf(mcp.CodeUnavailable, "there is no room")
)

// An owner stands for a call actor. It is the shell of the real machines, and decides nothing.
type owner struct {
	w       *world
	node    *process
	call    string
	finder  ownership.Machine
	machine *calls.Machine
	gone    bool
	wake    events.Time
	// written is the journal as this owner believes it.
	written  []events.Event
	children map[events.StepID]*stream
	// streams lists the children in the order of their start, which a map would lose.
	streams []*stream
	// host and lease are those of the attempt on a worker, if there is one.
	host  *process
	lease wire.Frame
}

// A beginning is a call that may not exist yet.
type beginning events.Started

func (b *beginning) Keyed() bool { return b.Fingerprint != "" }

// take gives the machines an input. Those that come close together share an Advance, as in a mailbox.
func (o *owner) take(input func()) {
	if !o.gone {
		input()
		o.w.took(o.node)
		o.w.on(o.node, o.w.upTo(ms), o.advance)
	}
}

// tell is take for the call's own machine.
func (o *owner) tell(input func(*calls.Machine)) {
	if o.machine != nil {
		o.take(func() {
			o.machine.At(o.w.now)
			input(o.machine)
		})
	}
}

func (o *owner) reply(reply ownership.Reply) { o.take(func() { o.finder.Reply(o.w.now, reply) }) }

func (o *owner) fromHandler(frame wire.Frame) {
	o.tell(func(m *calls.Machine) { m.FromHandler(frame) })
}

func (o *owner) advance() {
	if o.gone {
		return
	}
	wake, done := o.finder.Advance(o.w.now)
	if done {
		o.stop()
	} else if wake != 0 && wake != o.wake {
		o.wake = wake
		o.w.on(o.node, wake.Sub(o.w.now), o.advance)
	}
}

func (o *owner) stop() {
	o.finder.Stop()
	o.gone = true
	delete(o.node.owners, o.call)
	if r := o.node.runs[o.call]; r != nil {
		r.stop()
	}
	for _, child := range o.streams {
		child.close(calls.MayReturn)
	}
	o.finder.Close(o.w.now)
}

// watch checks on the worker, whose lease it renews.
func (o *owner) watch() {
	w, lease := o.w, o.lease
	switch {
	case o.gone:
		return
	case o.host == nil:
	case w.silentFor(o.host) >= presumeAfter:
		o.host, lease.Body = nil, &wire.Gone{}
		o.fromHandler(lease)
	default:
		if o.host.draining {
			o.tell(func(m *calls.Machine) { m.HostDraining(lease.Attempt) })
		}
		o.ToHandler(o.host.name, lease)
	}
	w.on(o.node, 500*ms, o.watch)
}

// These methods, and those in store_test.go, are the ownership.Env.

func (o *owner) Create(now events.Time, b ownership.Beginning) (*calls.Machine, *mcp.Error) {
	if o.node.evicted {
		return nil, errShuttingDown
	}
	started := events.Started(*b.(*beginning))
	started.Node, o.written = o.node.name, nil
	o.own(calls.New(config(o.node.name), o, now, &started, o.w.tools[started.Target.Name].task && started.Parent == ""))
	o.machine.Durable = o.w.tools[started.Target.Name].durable
	return o.machine, nil
}

func (o *owner) Restore(now events.Time, log []events.Event) *calls.Machine {
	o.written = slices.Clone(log)
	return calls.Restore(config(o.node.name), o, now, log)
}

func (o *owner) Inherit(machine *calls.Machine, _ ownership.Head) *mcp.Error {
	if o.node.evicted {
		return errShuttingDown
	}
	delete(o.node.alarms, o.call)
	o.own(machine)
	return nil
}

func (o *owner) own(machine *calls.Machine) {
	o.machine, o.children = machine, map[events.StepID]*stream{}
	o.w.on(o.node, 500*ms, o.watch)
	if o.node.draining {
		machine.Drain()
	}
}

func (o *owner) Forward(node string, request ownership.Request, from calls.Addr) {
	o.node.request(node, o.call, request, from)
}

func (o *owner) SetAlarm(index ownership.Index) { o.node.setAlarm(o.call, index.Due) }

// The rest is the calls.Env.

func (o *owner) Place(int, time.Duration) string {
	w, host := o.w, pick(o.w, o.w.workers).name
	switch {
	case w.tools[o.machine.State().Started.Target.Name].local:
		return o.node.name
	case w.now < w.busyUntil:
		w.on(o.node, time.Second, func() { o.tell(func(m *calls.Machine) { m.Placed("", errFull) }) })
		return ""
	case w.oneIn(3): // the workers are full
		w.on(o.node, w.upTo(1500*ms), func() { o.tell(func(m *calls.Machine) { m.Placed(host, nil) }) })
		return ""
	}
	return host
}

func (o *owner) ToHandler(name string, frame wire.Frame) {
	host := o.w.processes[name]
	switch body := frame.Body.(type) {
	case *wire.Start:
		o.host, o.lease = host, wire.Frame{Call: o.call, Attempt: frame.Attempt, Body: &wire.Attach{Epoch: body.Epoch}}
	case *wire.Attach:
		o.host, o.lease = host, frame
	case *wire.Stop:
		o.host = nil
	}
	if host == o.node {
		o.host = nil
	}
	o.w.send(o.node, host, func() { o.w.toHost(host, o, frame) })
}

func (o *owner) Deliver(to calls.Addr, d *calls.Delivery) {
	s := o.w.streams[to]
	o.w.checkDelivery(o, s, d)
	o.node.deliver(s, d)
	if d.Try != 0 && s.node == o.node && s.over { // its detach may have overtaken an attach that took a detour
		o.node.request(o.node.name, o.call, &ownership.Detach{}, to)
	}
}

func (o *owner) StartChild(id events.StepID, invoke *wire.Invoke, attach calls.Attach) {
	w := o.w
	call := o.call + "/" + id.String()
	var started *events.Started
	if invoke != nil {
		started = w.tools[invoke.Tool].started(call, w.now)
		started.Parent, started.Fingerprint, started.Deadline = o.call, "args", o.machine.State().Started.Deadline
	}
	o.children[id] = w.newStream(o.node, call, attach, started, func(evs []events.Event, err *mcp.Error) {
		o.tell(func(m *calls.Machine) { m.FromChild(id, evs, err) })
	})
	o.streams = append(o.streams, o.children[id])
}

func (o *owner) TellChild(id events.StepID, command calls.Command) {
	if child := o.children[id]; child != nil {
		child.command(command)
	} else {
		once := calls.Attach{Role: calls.Once, Caller: ann, Command: command}
		o.w.newStream(o.node, o.call+"/"+id.String(), once, nil, ignore).close(calls.MayReturn)
	}
}

func (o *owner) CanHandOver(bool) bool { return o.node.Successor(o.call) != "" }

func (o *owner) Room() *mcp.Error {
	if o.w.now < o.w.fullUntil {
		return errFull
	}
	return nil
}

func (o *owner) Archive(log []events.Event)              { o.w.checkArchived(o, calls.Fold(log)) }
func (o *owner) Writable() *mcp.Error                    { return o.Room() }
func (o *owner) RequireFormat(string) *mcp.Error         { return nil }
func (o *owner) Crowded() bool                           { return false }
func (o *owner) MayAsk() *mcp.Error                      { return nil }
func (o *owner) Announce(events.StepID, *calls.Approval) {}
func (o *owner) Upgraded() bool                          { return o.w.seed%4 != 0 }
func (o *owner) Enqueue(events.StepID, calls.Ticket)     {}
func (o *owner) Dequeue(calls.Ticket)                    {}
func (o *owner) Unlist(*calls.Approval)                  {}
func (o *owner) Unseal(s string) (string, error)         { return s, nil }
func (o *owner) Describe(string) (json.RawMessage, bool) { return json.RawMessage(`{}`), false }
func (o *owner) Session(wire.Frame)                      { panic("no script uses its session") }

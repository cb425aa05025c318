package sim

import (
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/ownership"
	"github.com/callstead/callstead/internal/nats/members"
	"github.com/callstead/callstead/mcp"
)

// This file is what a node does beside its call actors: it routes requests, keeps alarms, sweeps, and judges the others.

func (p *process) Node() string   { return p.name }
func (p *process) Draining() bool { return p.draining }

func (p *process) Alive(node string) bool {
	return node != p.name && p.w.processes[node] != nil && !p.Dead(node, false)
}

func (p *process) Dead(node string, patiently bool) bool {
	limit := presumeAfter
	if patiently {
		limit += members.Patience
	}
	return node != p.name && (p.w.now < p.mistakenUntil || p.w.silentFor(p.w.processes[node]) >= limit)
}

func (p *process) Successor(call string) string { return members.Pick(p.others(), call) }

func (p *process) Inherits(call string) bool {
	return members.Pick(append(p.others(), p.name), call) == p.name
}

func (p *process) others() (names []string) {
	for _, other := range p.w.nodes {
		if p.Alive(other.name) && !other.draining {
			names = append(names, other.name)
		}
	}
	return names
}

// request sends a request to a call's machine on a node, and in a storm may send it twice.
func (p *process) request(node, call string, request ownership.Request, from calls.Addr) {
	w, to := p.w, p.w.processes[node]
	if attach, ok := request.(*ownership.Attach); ok && to != p {
		request = &ownership.Attach{Attach: attach.Attach, Hops: attach.Hops}
	}
	w.send(p, to, func() { to.toCall(call, request, from) })
	if w.stormy && to != p && w.oneIn(5) {
		w.send(p, to, func() { to.toCall(call, request, from) })
	}
}

func (p *process) toCall(call string, request ownership.Request, from calls.Addr) {
	o := p.owners[call]
	if o == nil && ownership.NeedsMachine(request) {
		o = &owner{w: p.w, node: p, call: call}
		o.finder, p.owners[call] = ownership.New(p, o, &p.summaries, call), o
	}
	if _, claimed := request.(*ownership.Claimed); claimed {
		delete(p.alarms, call)
		p.summaries.Drop(call)
	}
	if o != nil {
		o.take(func() { o.finder.Request(p.w.now, request, from) })
	} else if answer := ownership.Unattended(request, nil); answer != nil {
		p.deliver(p.w.streams[from], answer)
	}
}

func (p *process) deliver(s *stream, d *calls.Delivery) {
	p.w.send(p, s.node, func() { s.take(func() { s.machine.Delivered(p.w.now, d, p.name) }) })
}

func (p *process) setAlarm(call string, due events.Time) {
	p.alarms[call] = due
	if due > epoch.Add(horizon) {
		return
	}
	p.w.on(p, due.Sub(p.w.now), func() {
		if p.alarms[call] == due {
			p.w.reached["alarm"]++
			delete(p.alarms, call)
			p.toCall(call, &ownership.Wake{}, calls.Addr{})
		}
	})
}

// sweep reads every index, and acts on what it has read some time later.
func (p *process) sweep() {
	w := p.w
	if p.draining {
		return
	}
	for _, call := range inOrder(w.journals) {
		j := w.journal(call)
		if j == nil || !j.head.NeedsNode() {
			continue
		}
		index := j.head.Index
		w.on(p, w.storeDelay(), func() {
			switch ownership.Sweep(p, w.now, call, index, p.owners[call] != nil) {
			case ownership.SetAlarm:
				p.setAlarm(call, index.Due)
			case ownership.WakeNow:
				p.toCall(call, &ownership.Wake{}, calls.Addr{})
			case ownership.LeaveAlone:
			}
		})
	}
}

// sweepAll has every node sweep after d.
func (w *world) sweepAll(d time.Duration) {
	w.after(d, func() {
		for _, node := range w.nodes {
			w.on(node, 0, node.sweep)
		}
	})
}

// A stream stands for a stream actor. It is the shell of the real machine.
type stream struct {
	w       *world
	node    *process
	addr    calls.Addr
	call    string
	attach  calls.Attach
	machine ownership.Stream
	sink    func([]events.Event, *mcp.Error)
	wake    events.Time
	over    bool
	// sentAt holds when each attach was sent, by its Try.
	sentAt map[uint64]events.Time
}

func ignore([]events.Event, *mcp.Error) {}

func (w *world) newStream(node *process, call string, a calls.Attach, first *events.Started, sink func([]events.Event, *mcp.Error)) *stream {
	s := &stream{w: w, node: node, addr: calls.Addr{Node: node.name, ID: w.unique("stream")}, call: call, attach: a, sink: sink, sentAt: map[uint64]events.Time{}}
	w.streams[s.addr] = s
	ref, b := calls.Ref{Call: call, Node: pick(w, w.nodes).name}, ownership.Beginning(nil) // a handle's hint may be wrong
	if first != nil {
		ref.Node, b = node.name, (*beginning)(first)
	}
	s.machine = ownership.NewStream(node, s, ref, &s.attach, b)
	s.later(func() { s.machine.Open(w.now) })
	return s
}

func (s *stream) command(c calls.Command) { s.later(func() { s.machine.Command(s.w.now, &c) }) }
func (s *stream) close(how calls.Parting) { s.later(func() { s.machine.Close(how) }) }
func (s *stream) later(input func())      { s.w.on(s.node, 0, func() { s.take(input) }) }

func (s *stream) take(input func()) {
	if s.over {
		return
	}
	input()
	wake, over := s.machine.Advance(s.w.now)
	s.over = over
	if !over && wake != 0 && s.wake == 0 {
		s.wake = wake
		s.w.on(s.node, wake.Sub(s.w.now), func() { s.take(func() { s.wake = 0 }) })
	}
}

func (s *stream) ToCall(node string, request ownership.Request) {
	if attach, ok := request.(*ownership.Attach); ok {
		s.sentAt[attach.Attach.Try] = s.w.now
	}
	s.node.request(node, s.call, request, s.addr)
}

func (s *stream) Push(_ string, evs []events.Event, _ bool) { s.sink(slices.Clip(evs), nil) }
func (s *stream) Fail(err *mcp.Error)                       { s.sink(nil, err) }
func (s *stream) Closed() *mcp.Error                        { return nil }

func (s *stream) StoreAway() *mcp.Error {
	if s.w.stormy && s.w.oneIn(10) {
		return errStoreAway
	}
	return nil
}

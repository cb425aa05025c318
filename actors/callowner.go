package actors

import (
	"context"
	"errors"

	"github.com/anthdm/hollywood/actor"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/admit"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/ownership"
	"github.com/callstead/callstead/internal/nats/store"
	"github.com/callstead/callstead/mcp"
)

// This file makes a call actor the ownership.Env of its owner machine.

var _ ownership.Env = (*callActor)(nil)

func (a *callActor) ReadHead(urgent bool) {
	a.read(urgent, func(ctx context.Context) ownership.Reply {
		head, err := a.sys.cfg.Store.Head(ctx, a.id)
		return ownership.HeadRead{Head: fromStore(head), Err: a.verdict(err)}
	})
}

func (a *callActor) Load(head ownership.Head, urgent bool) {
	a.read(urgent, func(ctx context.Context) ownership.Reply {
		log, head, err := a.sys.cfg.Store.Load(ctx, a.id, toStore(head))
		return ownership.Loaded{Head: fromStore(head), Log: log, Err: a.verdict(err)}
	})
}

func (a *callActor) Remove(head ownership.Head) {
	a.read(true, func(ctx context.Context) ownership.Reply {
		return ownership.Removed{Err: a.verdict(a.sys.cfg.Store.Remove(ctx, a.id, toStore(head)))}
	})
}

// Verify does not wait its turn among the reads, which may be of long journals.
func (a *callActor) Verify(after uint64) {
	a.sys.goroutines.Go(func() {
		ctx, cancel := context.WithTimeout(a.sys.ctx, storeTimeout)
		defer cancel()
		a.tell(ownership.Verified{Err: a.verdict(a.sys.cfg.Store.Verify(ctx, a.id, after))})
	})
}

// read runs a request to the store in its turn, and gives the actor the reply.
func (a *callActor) read(urgent bool, request func(context.Context) ownership.Reply) {
	a.sys.goroutines.Go(func() { a.tell(a.sys.reader.inTurn(urgent, request)) })
}

// appended gives the actor the store's answer to a write.
func (a *callActor) appended(head store.Head, err error) {
	reply := ownership.Appended{Head: fromStore(head)}
	switch {
	case errors.Is(err, store.ErrFenced):
		reply.Err = ownership.ErrFenced
	case err != nil:
		reply.Err = errClosed
		if a.sys.ctx.Err() == nil {
			a.sys.cfg.Log.Warn("gave a call up, because its journal cannot be written", "call", a.id, "cause", err)
		}
	}
	a.tell(reply)
}

// verdict turns an error of the store into that of an [ownership.Reply].
func (a *callActor) verdict(err error) *mcp.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrNotFound):
		return calls.ErrNotFound
	case errors.Is(err, store.ErrFenced):
		return ownership.ErrFenced
	case errors.As(err, new(store.Unreadable)):
		a.sys.cfg.Log.Error("cannot read a call's journal", "call", a.id, "cause", err)
		return mcp.Errorf(mcp.CodeOutcomeUnknown, "the outcome of call %s is unknown: its journal cannot be read: %v", a.id, err)
	}
	return a.sys.clientError(err)
}

func fromStore(head store.Head) ownership.Head {
	return ownership.Head{Index: ownership.Index(head.Index), Seq: head.Seq}
}

func toStore(head ownership.Head) store.Head {
	return store.Head{Index: store.Index(head.Index), Seq: head.Seq}
}

func (a *callActor) Create(now events.Time, from ownership.Beginning) (*calls.Machine, *mcp.Error) {
	b := from.(*beginning)
	a.pass = b.pass
	if b.Keyed() {
		pass, err := a.sys.starter.admit(b)
		if err != nil {
			return nil, err
		}
		a.pass = pass
		b.started.Nonce = a.sys.nonce(b.started)
	}
	a.own(calls.New(&a.sys.cfg.Calls, a, now, b.started, b.task), false)
	a.machine.Durable = b.entry.Durable
	if b.invalid != nil {
		a.machine.Reject(b.invalid)
	}
	return a.machine, nil
}

func (a *callActor) Restore(now events.Time, log []events.Event) *calls.Machine {
	return calls.Restore(&a.sys.cfg.Calls, a, now, log)
}

func (a *callActor) Inherit(machine *calls.Machine, head ownership.Head) *mcp.Error {
	if a.sys.evicted.Load() {
		return errClosed
	}
	started := machine.State().Started
	if !head.Released {
		a.sys.cfg.Log.Info("taking a call over", "call", a.id, "name", started.Target.Name, "from", head.Node)
	}
	a.pass = a.sys.cfg.Gate.Readmit(started.Caller.Tenant, started.Caller.Subject)
	a.own(machine, true)
	return nil
}

func (a *callActor) own(machine *calls.Machine, inherited bool) {
	s, state := a.sys, machine.State()
	a.machine, a.ticket = machine, s.cfg.Pool.Ticket(state.Started, a)
	s.directory.own(state.Started, inherited)
	machine.Traceparent, a.ended = s.cfg.Observer.CallBegan(state, inherited)
	if s.draining.Load() {
		machine.Drain()
	}
}

func (a *callActor) Forward(node string, request ownership.Request, from calls.Addr) {
	var sender *actor.PID
	if from != (calls.Addr{}) {
		sender = actor.NewPID(from.Node, from.ID)
	}
	a.sys.directory.send(node, a.id, request, sender)
}

// SetAlarm hands the call's place at the gate on to its alarm.
func (a *callActor) SetAlarm(index ownership.Index) {
	a.count(nil)
	a.sys.directory.setAlarm(a.id, index, a.pass)
	a.pass = admit.Pass{}
}

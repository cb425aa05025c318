package sim

import (
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/ownership"
	"github.com/callstead/callstead/mcp"
)

// This file is the model of the store: subjects with a fence, whose answers may be slow, lost or refused.

var errStoreAway = mcp.Errorf(mcp.CodeUnavailable, "the store did not answer")

// A journal is a call's subject in the store.
type journal struct {
	log   []events.Event
	state *calls.State
	head  ownership.Head
	// last is the write that made head, and expires when a last record removes itself.
	last    *write
	expires events.Time
}

type write struct {
	events []events.Event
	keep   time.Duration
	brief  bool
	after  uint64
	index  ownership.Index
	// repeated says that an earlier copy may have been stored.
	repeated bool
}

// journal returns a call's subject, or nil if that is empty.
func (w *world) journal(call string) *journal {
	if j := w.journals[call]; j != nil && j.expires != 0 && j.expires <= w.now {
		w.reached["expired"]++
		delete(w.journals, call)
	}
	return w.journals[call]
}

func (w *world) storeDelay() time.Duration {
	if w.stormy && w.oneIn(40) {
		return w.upTo(5 * time.Second) // the store elects a leader
	}
	return w.upTo(3 * ms)
}

// ask has the store do something later, even if the node has died by then, and gives the owner the reply later still.
func (o *owner) ask(do func(j *journal, err *mcp.Error) ownership.Reply) {
	w := o.w
	w.after(w.storeDelay(), func() {
		j, err := w.journal(o.call), (*mcp.Error)(nil)
		if w.stormy && w.oneIn(100) {
			j, err = nil, errStoreAway
		} else if j == nil {
			err = calls.ErrNotFound
		}
		reply := do(j, err)
		w.on(o.node, w.storeDelay(), func() { o.reply(reply) })
	})
}

func (o *owner) ReadHead(bool) {
	o.ask(func(j *journal, err *mcp.Error) ownership.Reply {
		if err != nil {
			return ownership.HeadRead{Err: err}
		}
		return ownership.HeadRead{Head: j.head}
	})
}

func (o *owner) Load(head ownership.Head, _ bool) {
	o.ask(func(j *journal, err *mcp.Error) ownership.Reply {
		if err != nil {
			return ownership.Loaded{Head: head, Err: err}
		}
		if j.head.Erased {
			return ownership.Loaded{Head: j.head, Err: calls.ErrNotFound}
		}
		return ownership.Loaded{Head: j.head, Log: slices.Clone(j.log)}
	})
}

func (o *owner) Remove(head ownership.Head) {
	o.ask(func(j *journal, err *mcp.Error) ownership.Reply {
		if err == errStoreAway {
			return ownership.Removed{Err: err}
		}
		if j != nil && j.head.Seq <= head.Seq {
			o.w.reached["removed"]++
			delete(o.w.journals, o.call)
		}
		return ownership.Removed{}
	})
}

func (o *owner) Verify(after uint64) {
	o.ask(func(j *journal, err *mcp.Error) ownership.Reply {
		switch {
		case o.w.unfenced:
			return ownership.Verified{}
		case err == calls.ErrNotFound, j != nil && j.head.Seq > after && j.head.Node != o.node.name:
			return ownership.Verified{Err: ownership.ErrFenced}
		}
		return ownership.Verified{Err: err}
	})
}

func (o *owner) Append(record calls.Record) {
	w := o.w
	evs, err := events.ReadRecord(events.AppendRecord(nil, record.Events))
	if err != nil {
		panic(err)
	}
	if record.Keep > 0 {
		o.written = nil
	}
	o.written = append(o.written, evs...)
	w.checkFold(o.written, o.machine.State())

	next := &write{events: evs, keep: record.Keep, brief: record.Brief}
	next.after, next.index = o.finder.NextWrite()
	if record.Keep > 0 && w.oneIn(8) { // a last record too large for one message is left for a node to remove
		next.index.Due = w.now.Add(record.Keep)
	}
	o.write(next)
}

// write sends a record until the store's answer arrives.
func (o *owner) write(next *write) {
	w := o.w
	w.after(w.storeDelay(), func() {
		reply := w.append(o.call, next)
		repeatAfter := func(d time.Duration) {
			w.reached["ack_lost"]++
			next.repeated = true
			w.on(o.node, d, func() { o.write(next) })
		}
		switch {
		case w.lateFirstWrite && o.call == "call" && next.after == 0 && !next.repeated:
			repeatAfter(5 * time.Second)
			for _, node := range w.nodes {
				node.mistakenUntil = w.now.Add(100 * ms)
			}
			w.eraseCall()
		case w.stormy && w.oneIn(40):
			repeatAfter(time.Second)
		default:
			w.on(o.node, w.storeDelay(), func() {
				if j := w.journal(o.call); next.brief && j != nil && j.last == next && j.expires != 0 {
					j.expires = w.now.Add(time.Second)
				}
				o.reply(reply)
			})
		}
	})
}

// erase leaves a marker in place of a journal, which keeps out a first write that is still being repeated.
func (w *world) erase(call string) {
	w.reached["erased"]++
	w.lastSeq++
	w.erased[call] = true
	w.journals[call] = &journal{head: ownership.Head{Index: ownership.Index{Finished: true, Erased: true}, Seq: w.lastSeq}}
}

// append is the fence. Like the real store, it knows a write again only while that is the last.
func (w *world) append(call string, next *write) ownership.Appended {
	j := w.journal(call)
	switch {
	case j == nil:
		j = new(journal)
	case j.last == next:
		return ownership.Appended{Head: j.head}
	}
	if j.head.Seq != next.after && !w.unfenced {
		w.reached["fenced"]++
		return ownership.Appended{Err: ownership.ErrFenced}
	}
	if j.head.Erased {
		j = new(journal)
	}
	w.checkStored(call, j, next.events)
	j.expires = 0
	if next.keep > 0 {
		j.log = nil
		if next.index.Due == 0 {
			j.expires = w.now.Add(next.keep)
		}
	}
	w.lastSeq++
	j.log = append(j.log, next.events...)
	j.state, j.head, j.last = calls.Fold(j.log), ownership.Head{Index: next.index, Seq: w.lastSeq}, next
	w.journals[call] = j
	return ownership.Appended{Head: j.head}
}

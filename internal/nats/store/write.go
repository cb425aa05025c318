package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/nats/receipts"
)

// partHeader is "i/n" on the messages of a record that is too large for one.
const partHeader = "Callstead-Part"

// A Write adds a record to the journal of Call, which ends at After.
type Write struct {
	Call   string
	After  uint64
	Record calls.Record
	Index  Index
	// Ending, once set, tells a write that waits for room to wait no longer.
	Ending *atomic.Bool
}

// Write stores a record, and sees to it that the call reaches history if that is its last. It tries
// for [Patience], and then gives done the journal's new end, or [ErrFenced] if the end has moved.
//
// Write does not block, and calls done on another goroutine. Nor may done block: other writes wait for it.
func (s *Store) Write(ctx context.Context, request Write, done func(Head, error)) {
	w, record := newWrite(ctx, request.Call, request.After, request.Index, done), request.Record
	w.data = events.AppendRecord(w.data, record.Events)
	evs := record.Events
	if record.Log != nil {
		evs = record.Log
		s.makeLast(w, record)
	}
	if (s.FormatRaised() || events.FormatOf(evs) == events.Format) && s.fits(w, request.Ending) {
		s.send(w)
		return
	}
	go func() {
		err := s.raiseFormatFor(ctx, evs)
		if err == nil {
			err = s.awaitRoom(w, request.Ending)
		}
		if err != nil {
			w.end(err)
			return
		}
		s.send(w)
	}()
}

// A write is a record on its way into a journal, or a join record. It is reused once it has ended.
type write struct {
	ctx   context.Context
	call  string
	after uint64
	data  []byte
	index Index
	done  func(Head, error)

	// These are for a roll-up. It replaces the journal and goes after keep. Until it is whole, the
	// journal keeps the index replaced. Noted says that the store has a note of it.
	keep     time.Duration
	replaced *Index
	noted    bool

	// join is the whole message of a join record, and policy says for how long that is tried.
	join   *nats.Msg
	policy policy

	// id names the write once it has been tried, and seq is its message once it is stored.
	id  string
	seq uint64
}

var writes = sync.Pool{New: func() any { return new(write) }}

func newWrite(ctx context.Context, call string, after uint64, index Index, done func(Head, error)) *write {
	w := writes.Get().(*write)
	w.ctx, w.call, w.after, w.index, w.done = ctx, call, after, index, done
	return w
}

// end answers the writer.
func (w *write) end(err error) {
	done, head := w.done, Head{}
	if err == nil {
		head = Head{Index: w.index, Seq: w.seq}
	}
	if cap(w.data) <= maxPipelined {
		*w = write{data: w.data[:0]}
		writes.Put(w)
	}
	done(head, err)
}

func (w *write) receipt() receipts.Receipt {
	receipt := receipts.Receipt{Call: w.call, Seq: w.seq, Created: w.index.Created}
	if w.keep > 0 {
		receipt.Until = events.Now().Add(w.keep)
	}
	return receipt
}

func (s *Store) send(w *write) {
	st, err := s.opened()
	if err != nil {
		go w.end(err)
		return
	}
	stream := st.ofCall(w.call)
	stream.bytes.Add(int64(len(w.data)))
	stream.pipeline.add(w)
}

// describe makes msg the message of a write that needs only one.
func (s *Store) describe(msg *nats.Msg, w *write) {
	fence(msg.Header, w.id, w.after)
	if w.join != nil {
		msg.Subject, msg.Data = w.join.Subject, nil
		maps.Copy(msg.Header, w.join.Header)
		return
	}
	msg.Subject, msg.Data = s.callSubject(w.call), w.data
	msg.Header[indexHeader] = w.index.header()
	if w.keep > 0 {
		setReplacing(msg.Header, w.keep)
	}
}

// writeAlone takes a write to its end on a goroutine of its own, in as many messages and tries as it needs.
func (s *Store) writeAlone(stream *shard, w *write) {
	var err error
	if size := s.chunkSize(); len(w.data) > size {
		err = s.writeParts(stream, w, size)
	} else {
		msg := &nats.Msg{Header: nats.Header{}}
		s.describe(msg, w)
		w.seq, err = s.appendTo(stream, w, msg, w.after)
	}
	if err == nil && w.join == nil {
		s.addReceipt(w.receipt())
	}
	w.end(err)
}

func (s *Store) writeParts(stream *shard, w *write, size int) (err error) {
	// The index of every part but the last is what stands if the writer dies among them.
	interim := unfinished(w.index)
	if w.keep > 0 {
		// The first part cannot replace the journal, as the last might never follow.
		interim, w.index.Due = *w.replaced, events.Now().Add(w.keep)
	}
	parts := (len(w.data) + size - 1) / size
	w.seq = w.after
	for part := range parts {
		index := interim
		if part == parts-1 {
			index = w.index
		}
		header := nats.Header{partHeader: {fmt.Sprintf("%d/%d", part, parts)}, indexHeader: index.header()}
		msg := &nats.Msg{Subject: s.callSubject(w.call), Header: header, Data: w.data[part*size : min(len(w.data), (part+1)*size)]}
		w.seq, err = s.appendTo(stream, w, msg, w.seq)
		if err != nil {
			return err
		}
	}
	if w.keep > 0 {
		_ = s.purge(w.ctx, stream, w.call, w.after) // the earlier records otherwise go with this one
	}
	return nil
}

func (s *Store) appendTo(stream *shard, w *write, msg *nats.Msg, after uint64) (uint64, error) {
	if w.join != nil { // the bare stream, since only the limit of a stream of journals is ever raised
		return s.append(w.ctx, stream.Stream, msg, after, w.policy)
	}
	p := throughOutages
	if w.keep > 0 {
		p = whileReachable // nobody waits for a roll-up, and the next flush repeats it
	}
	seq, err := s.append(w.ctx, stream, msg, after, p)
	if behind, lost := errors.AsType[endLost](err); lost {
		_, _ = s.markLost(w.ctx, stream, w.call, behind.head, 0) // the writer gives up in any case
	}
	return seq, err
}

// unfinished returns the index of a call that needs an owner if its node dies.
func unfinished(index Index) Index {
	index.Finished, index.Unarchived, index.Released, index.Due = false, false, false, 0
	return index
}

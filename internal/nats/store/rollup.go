package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/codec"
)

// Within a batch, a lone NATS server may drop from its files what a roll-up replaces before it has
// synced the roll-up itself. A loss of power between the two would take a finished call's outcome,
// or leave the call open. So the node that holds the only copy first stores a note of the roll-ups
// that it is about to batch, and repeats at its next start those that are missing. Other nodes send
// their roll-ups alone, and a replicated stream has its Raft log for this.

// noteCall stands for a call in the subject of the note, which passes for an erased journal.
const noteCall = "a-rollups"

// A rollUp replaces a finished call's journal, which ends at After, with its summary.
type rollUp struct {
	Call    string `msgpack:"c"`
	After   uint64 `msgpack:"a"`
	Index   Index  `msgpack:"i"`
	Summary []byte `msgpack:"s"`

	noted bool
}

// rollUpAll takes archived calls through the third step, and marks those that are through it.
func (s *Store) rollUpAll(ctx context.Context, batch []*ending) error {
	st, err := s.opened()
	if err != nil {
		return err
	}
	buffer := newRecordBuffer()
	defer buffer.free()
	for part := range slices.Chunk(batch, 2*endingsPerFlush) {
		all := make([]rollUp, len(part))
		buffer.b = buffer.b[:0]
		for i, e := range part {
			if e.summary != nil {
				start := len(buffer.b)
				buffer.b = events.AppendRecord(buffer.b, e.summary)
				all[i] = rollUp{Call: e.call, After: e.head.Seq, Index: e.head.Index, Summary: buffer.b[start:]}
			}
		}
		if s.cfg.Receipts != nil && st.calls[0].batches.Load() && len(all) >= st.calls[0].pipeline.batch.least {
			s.endings.noted = true
			if err := s.writeNote(ctx, st, s.noteOf(all), whileReachable); err != nil {
				return err
			}
		}
		err := s.rollUp(ctx, all, func(i int) { part[i].rolledUp = true })
		if err != nil {
			return err
		}
	}
	if !s.endings.noted {
		return nil
	}
	// The note must not outlast its use, since it would bring back a call that has been erased.
	err = s.writeNote(ctx, st, nil, whileReachable)
	s.endings.noted = err != nil
	return err
}

// rollUp leaves half of the writes in flight to the calls that are running.
// It calls through, on any goroutine, for each that needs nothing more.
func (s *Store) rollUp(ctx context.Context, all []rollUp, through func(i int)) error {
	errs := make([]error, maxInFlight/2)
	for first := 0; first < len(all); first += len(errs) {
		var writing sync.WaitGroup
		for i := first; i < min(first+len(errs), len(all)); i++ {
			writing.Add(1)
			s.sendRollUp(ctx, &all[i], func(_ Head, err error) {
				defer writing.Done()
				errs[i-first] = ignore(err, ErrFenced) // another node has done it, or has erased the call
				if errs[i-first] == nil {
					through(i)
				}
			})
		}
		writing.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) sendRollUp(ctx context.Context, r *rollUp, done func(Head, error)) {
	if r.Summary == nil {
		done(Head{}, nil)
		return
	}
	w := newWrite(ctx, r.Call, r.After, r.Index, done)
	w.index.Unarchived, w.index.Due, w.index.Created = false, 0, 0
	w.data, w.keep, w.replaced, w.noted = append(w.data, r.Summary...), max(r.Index.Due.Sub(events.Now()), time.Second), &r.Index, r.noted
	s.send(w)
}

// noteOf returns a note of as many of the roll-ups as fit in a message, and marks them.
func (s *Store) noteOf(all []rollUp) (note []byte) {
	for i := range all {
		r := &all[i]
		if r.Summary == nil || len(r.Summary) >= maxPipelined {
			continue
		}
		if longer := codec.Append(note, r); len(longer) <= s.chunkSize() {
			note, r.noted = longer, true
		}
	}
	return note
}

// writeNote replaces the note. An empty one expires.
func (s *Store) writeNote(ctx context.Context, st *streams, note []byte, p policy) error {
	msg := &nats.Msg{Subject: s.callSubject(noteCall), Header: replacing(0), Data: note}
	if len(note) == 0 {
		msg.Header = replacing(time.Second)
	}
	msg.Header[indexHeader] = (&Index{Finished: true, Erased: true}).header()
	return s.retry(ctx, p, func(ctx context.Context) error {
		_, err := s.publish(ctx, msg)
		return s.growIfFull(ctx, st.ofCall(noteCall), err)
	})
}

// repeatRollUps makes good the roll-ups of a note that a crash has left. It runs before this node serves any call.
func (s *Store) repeatRollUps(ctx context.Context, st *streams) error {
	note, err := s.get(ctx, st.ofCall(noteCall), s.callSubject(noteCall), 0)
	if err != nil || len(note.Data) == 0 {
		return ignore(err, ErrNotFound)
	}
	for _, record := range split(note.Data) {
		var r rollUp
		if err := codec.Unmarshal(record, &r); err != nil {
			return fmt.Errorf("the note of roll-ups: %w", err)
		}
		head, err := s.Head(ctx, r.Call)
		gone := errors.Is(err, ErrNotFound)
		switch {
		case err != nil && !gone:
			return err
		case head.Seq >= r.After, gone && r.Index.Due <= events.Now():
			continue
		}
		r.After = head.Seq
		if err := s.rollUp(ctx, []rollUp{r}, func(int) {}); err != nil {
			return err
		}
	}
	return s.writeNote(ctx, st, nil, throughOutages)
}

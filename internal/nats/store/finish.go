package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
)

// A call that has a journal ends in three steps, of which only the first holds up its reply:
//
//  1. Its last record is appended. That record is Unarchived, replaces nothing and never expires.
//  2. The whole call goes into a pack of history.
//  3. Its summary replaces the journal, and expires.
//
// So its events are always in the journal or in history, and whichever node next
// scans the journals carries on for one that died.
const (
	// endingsPerFlush is how many finished calls are reason to write history before [HistoryDelay] is up.
	endingsPerFlush = 256
	// maxEndings bounds the finished calls that wait in memory. A later scan finds the others.
	maxEndings = 16 << 10
)

// An ending is a finished call between the first step and the third. One taken over from another node has only its id at first.
type ending struct {
	call         string
	head         Head
	log, summary []events.Event
	archived     bool
	rolledUp     bool
}

type endings struct {
	mu    sync.Mutex
	queue []*ending
	// mine holds the calls that are in the queue, or on their way into it or out of it.
	mine map[string]bool
	// noted says that the store may hold a note of roll-ups. It belongs to whoever flushes history.
	noted bool
}

// makeLast makes w, which holds the call's summary, the first step.
func (s *Store) makeLast(w *write, record calls.Record) {
	// The events that the journal lacks follow the summary as a second record. A reader that does not know of it stops before it.
	if last := len(record.Log) - 1; record.Stored < last {
		w.data = events.AppendRecord(w.data, record.Log[record.Stored:last])
	}
	w.index.Finished, w.index.Unarchived, w.index.Created, w.index.Due = true, true, record.Log[0].At, events.Now().Add(record.Keep)

	call, done, size := w.call, w.done, len(w.data)
	s.endings.mu.Lock()
	s.endings.mine[call] = true
	s.endings.mu.Unlock()
	w.done = func(head Head, err error) {
		if record.Brief && err == nil { // a node that carried on for this one could not know that it had its acknowledgement
			head.Due = events.Now().Add(time.Second)
		}
		s.endings.mu.Lock()
		if err == nil {
			s.enqueue(&ending{call: call, head: head, log: record.Log, summary: record.Events})
		} else {
			delete(s.endings.mine, call)
		}
		s.endings.mu.Unlock()
		if size <= s.chunkSize() {
			head.Due = 0 // the summary will expire by itself, so nobody need come back to remove it
		}
		done(head, err)
	}
}

// enqueue needs the lock.
func (s *Store) enqueue(e *ending) {
	if len(s.endings.queue) >= maxEndings {
		delete(s.endings.mine, e.call)
		return
	}
	s.endings.mine[e.call] = true
	s.endings.queue = append(s.endings.queue, e)
	if len(s.endings.queue) == endingsPerFlush || e.log == nil {
		s.history.flushSoon()
	}
}

// adopt takes over the unarchived calls, given with their nodes, that no live node has in hand.
// A wrong guess puts a call in history twice, which its readers allow for.
func (s *Store) adopt(unarchived map[string]string) {
	if len(unarchived) == 0 {
		return
	}
	others := s.otherNodes()
	s.endings.mu.Lock()
	defer s.endings.mu.Unlock()
	for call, node := range unarchived {
		if !s.endings.mine[call] && !slices.Contains(others, node) {
			s.enqueue(&ending{call: call})
		}
	}
}

// flushEndings takes the finished calls through the second step and the third.
func (s *Store) flushEndings(ctx context.Context) error {
	s.endings.mu.Lock()
	batch := s.endings.queue
	s.endings.queue = nil
	s.endings.mu.Unlock()

	err := s.archiveEndings(ctx, batch)
	if err == nil {
		err = s.rollUpAll(ctx, batch)
	}

	s.endings.mu.Lock()
	defer s.endings.mu.Unlock()
	for _, e := range batch {
		if e.rolledUp {
			delete(s.endings.mine, e.call)
		} else {
			s.endings.queue = append(s.endings.queue, e)
		}
	}
	return err
}

// inParallel leaves half of the store's turns to the calls that are running.
func inParallel(n int, do func(i int) error) error {
	const workers = maxInFlight / 2
	var group errgroup.Group
	for first := range min(n, workers) {
		group.Go(func() error {
			for i := first; i < n; i += workers {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *Store) archiveEndings(ctx context.Context, batch []*ending) error {
	buffer := newRecordBuffer()
	pack := buffer.b
	defer func() { buffer.b = pack; buffer.free() }()
	var packed []*ending
	publish := func() error {
		if len(pack) > 0 {
			if err := s.publishPack(ctx, pack); err != nil {
				return err
			}
		}
		for _, e := range packed {
			e.archived, e.log = true, nil
		}
		pack, packed = pack[:0], packed[:0]
		return nil
	}
	for _, e := range batch {
		if e.log == nil && !e.archived {
			if err := s.loadEnding(ctx, e); err != nil {
				return err
			}
		}
		if e.archived {
			continue
		}
		for record := range s.wholeRecords(e.log) {
			if len(pack)+len(record) > max(s.chunkSize(), maxRecord) {
				if err := publish(); err != nil {
					return err
				}
			}
			pack = append(pack, record...)
		}
		packed = append(packed, e)
	}
	return publish()
}

// loadEnding reads a call that another node has finished. One that needs nothing more is left archived, with no summary.
func (s *Store) loadEnding(ctx context.Context, e *ending) error {
	head, err := s.Head(ctx, e.call)
	r := &reader{head: head}
	if err == nil && head.Unarchived {
		r, err = s.load(ctx, e.call, head)
	}
	if err != nil && !errors.Is(err, ErrNotFound) && !errors.As(err, new(Unreadable)) {
		return err
	}
	if err != nil || !r.head.Unarchived {
		e.archived = true
		return nil
	}
	log := r.whole()
	if log == nil {
		// Either a crash has interrupted the third step, or the store has lost the rest.
		found, err := s.inHistory(ctx, map[string]events.Time{e.call: r.summary[0].At})
		if err != nil {
			return err
		}
		log, e.archived = r.summary, found[e.call]
	}
	e.head, e.log, e.summary = r.head, log, r.summary
	return nil
}

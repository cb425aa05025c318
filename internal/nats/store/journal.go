package store

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/internal/nats/receipts"
)

func (s *Store) callSubject(id string) string {
	return string(s.cfg.Namespace) + ".call." + id[:1] + "." + id
}

func callOf(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] }

// Head returns the end of a journal, or [ErrNotFound].
func (s *Store) Head(ctx context.Context, call string) (Head, error) {
	st, err := s.opened()
	if err != nil {
		return Head{}, err
	}
	last, err := s.last(ctx, st.ofCall(call), s.callSubject(call), s.callSubject(call[:1]+"-absent"))
	if err != nil {
		return Head{}, err
	}
	return Head{Index: indexOf(last.Header), Seq: last.Sequence}, nil
}

// Verify is the fence as a read: it fails with [ErrFenced] if another node has written since this one did, at after.
func (s *Store) Verify(ctx context.Context, call string, after uint64) error {
	if !fenced {
		return nil
	}
	head, err := s.Head(ctx, call)
	if errors.Is(err, ErrNotFound) || (head.Seq > after && head.Node != s.cfg.Node) {
		return ErrFenced
	}
	return err
}

// Remove deletes a journal up to its head, and leaves a later one of the same id
// alone. A finished call that history lacks goes there first.
func (s *Store) Remove(ctx context.Context, call string, head Head) error {
	st, err := s.opened()
	if err != nil {
		return err
	}
	if head.Unarchived {
		if err := s.archiveEndings(ctx, []*ending{{call: call}}); err != nil {
			return err
		}
	}
	s.addReceipt(receipts.Receipt{Call: call, Seq: head.Seq, Until: receipts.Removed})
	return s.purge(ctx, st.ofCall(call), call, head.Seq)
}

// purge deletes the messages of a journal up to and including seq.
func (s *Store) purge(ctx context.Context, stream jetstream.Stream, call string, seq uint64) error {
	return s.retry(ctx, whileReachable, func(ctx context.Context) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(s.callSubject(call)), jetstream.WithPurgeSequence(seq+1))
	})
}

// scanJournals yields every message of every journal, those of one journal in order.
func (s *Store) scanJournals(ctx context.Context, st *streams, yield func(call string, head Head, msg jetstream.Msg)) error {
	for _, stream := range st.calls {
		err := s.scan(ctx, stream, ">", 0, false, func(msg jetstream.Msg, seq uint64) bool {
			yield(callOf(msg.Subject()), Head{Index: indexOf(msg.Headers()), Seq: seq}, msg)
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

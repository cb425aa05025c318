package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
)

// joinHeader holds all that a join record says, so that a scan needs only headers.
const joinHeader = "Callstead-Join"

// A Join is the record that names the detached call which a repeat of a request
// joins. Its key is a hash of that request, and it holds nothing else of it.
type Join struct {
	// Call is empty if there is no call to join.
	Call string
	// Since is when the record was written, which is before the call's first record.
	Since events.Time
	// Seq is what the next write must name.
	Seq uint64
}

// Join records share the stream of the sessions, whose subjects have one more token.
func (s *Store) joinSubject(key string) string { return s.subject("session", "join", key) }

func readJoin(header nats.Header, seq uint64) Join {
	call, since, _ := strings.Cut(header.Get(joinHeader), " ")
	at, err := strconv.ParseInt(since, 10, 64)
	if err != nil || !calls.ValidID(call) {
		return Join{Seq: seq}
	}
	return Join{call, events.Time(at), seq}
}

// LoadJoin returns the join record of a key, or the zero Join if there is none.
func (s *Store) LoadJoin(ctx context.Context, key string) (Join, error) {
	st, err := s.opened()
	if err != nil {
		return Join{}, err
	}
	msg, err := s.last(ctx, st.sessions, s.joinSubject(key), s.subject("session", "absent"))
	if err != nil {
		return Join{}, ignore(err, ErrNotFound)
	}
	return readJoin(msg.Header, msg.Sequence), nil
}

// SaveJoin makes repeats join call, in place of the record stored at after. It
// fails with [ErrFenced] if that is not the last.
func (s *Store) SaveJoin(ctx context.Context, key, call string, after uint64) (Join, error) {
	if err := s.Reachable(); err != nil {
		return Join{}, err
	}
	err := s.RaiseFormat(ctx)
	if err != nil {
		return Join{}, err
	}
	join := Join{Call: call, Since: events.Now()}
	msg := &nats.Msg{Subject: s.joinSubject(key), Header: nats.Header{}}
	if after != 0 {
		msg.Header = replacing(0)
	}
	msg.Header.Set(joinHeader, call+" "+strconv.FormatInt(int64(join.Since), 10))
	join.Seq, err = s.writeJoin(ctx, msg, after, whileReachable)
	return join, err
}

// RemoveJoin removes the record stored at seq, and leaves a later one alone.
func (s *Store) RemoveJoin(ctx context.Context, key string, seq uint64) error {
	// An empty record that expires at once costs the store far less than a purge.
	_, err := s.writeJoin(ctx, &nats.Msg{Subject: s.joinSubject(key), Header: replacing(time.Second)}, seq, throughOutages)
	return ignore(err, ErrFenced)
}

// writeJoin is [Store.append] by way of a pipeline, so that the join records which wait for the disk together share a sync.
func (s *Store) writeJoin(ctx context.Context, msg *nats.Msg, after uint64, p policy) (seq uint64, err error) {
	st, err := s.opened()
	if err != nil {
		return 0, err
	}
	ended := make(chan struct{})
	w := newWrite(ctx, "", after, Index{}, func(head Head, failure error) {
		seq, err = head.Seq, failure
		close(ended)
	})
	w.join, w.policy = msg, p
	st.joins.pipeline.add(w)
	<-ended
	return seq, err
}

// ScanJoins returns, by key, the join records that name a call and that keep accepts.
func (s *Store) ScanJoins(ctx context.Context, keep func(key string, join Join) bool) (map[string]Join, error) {
	st, err := s.opened()
	if err != nil {
		return nil, err
	}
	joins := map[string]Join{}
	err = s.scan(ctx, st.sessions, s.joinSubject("*"), 0, true, func(msg jetstream.Msg, seq uint64) bool {
		key := strings.TrimPrefix(msg.Subject(), s.joinSubject(""))
		if join := readJoin(msg.Headers(), seq); join.Call != "" && keep(key, join) {
			joins[key] = join
		}
		return true
	})
	return joins, err
}

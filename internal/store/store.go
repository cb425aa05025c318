// Package store keeps journals, sessions, history and keys in JetStream.
//
// It reads only from stream leaders, since a follower may lack an acknowledged write.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/internal/wire"
	"github.com/callstead/callstead/mcp"
)

// Config describes a [Store].
type Config struct {
	Conn      *nats.Conn
	Namespace wire.Namespace
	// Node is this process's id.
	Node string
	// Replicas and Shards are 0 to take those of an existing store, and else the defaults.
	Replicas, Shards int
	// DefaultReplicas is used for a new store. If it is 0 too, a cluster gets 3 and a lone server 1.
	DefaultReplicas int
	InMemory        bool
	// JournalBytes is the size at which new journals and sessions are refused.
	JournalBytes int64
	HistoryBytes int64
	HistoryAge   time.Duration
	// SessionIdle is how long an unused session is kept at least.
	SessionIdle time.Duration
	Log         *slog.Logger
}

const (
	// attemptTimeout bounds one request to JetStream, which is then made again.
	attemptTimeout = time.Second
	retryPause     = 50 * time.Millisecond
	maxInFlight    = 256
	pollEvery      = time.Second

	// The store counts as unreachable after this long without a connection, or
	// without an answer. The second outlasts the election of a new stream leader.
	disconnectedFor = 750 * time.Millisecond
	unansweredFor   = 12 * time.Second
)

// Patience is how long any request is repeated, and so how long a call waits for a store that is away.
const Patience = 2 * time.Minute

var (
	// ErrNotFound is the leader's word that a subject is empty.
	ErrNotFound = errors.New("not in the store")
	// ErrFenced says that someone else has written since.
	ErrFenced = errors.New("another node has written to this journal")

	errUnreachable = mcp.Errorf(mcp.CodeUnavailable, "the node cannot reach its store (NATS JetStream): try again shortly")
)

// A Store is one namespace's streams.
type Store struct {
	cfg     Config
	js      jetstream.JetStream
	streams atomic.Pointer[streams]
	writes  atomic.Uint64
	turns   chan struct{}
	history history
	counts  sessionCounts

	// These are times in nanoseconds: of the last good poll, and of the last sight of a connection.
	polledAt, connectedAt atomic.Int64
	// The sizes are those of the last poll, plus what this node has written since.
	journalBytes, sessionBytes, sessions atomic.Int64
}

// New returns a store that is unreachable until [Store.Open] succeeds.
func New(cfg Config) (*Store, error) {
	js, err := jetstream.New(cfg.Conn)
	if err != nil {
		return nil, err
	}
	s := &Store{cfg: cfg, js: js, turns: make(chan struct{}, maxInFlight)}
	s.history.wake = make(chan struct{}, 1)
	return s, nil
}

// Reachable returns nil if requests to the store are likely to be answered.
func (s *Store) Reachable() *mcp.Error {
	now := time.Now().UnixNano()
	if now-s.polledAt.Load() > int64(unansweredFor) || (now-s.connectedAt.Load() > int64(disconnectedFor) && !s.cfg.Conn.IsConnected()) {
		return errUnreachable
	}
	return nil
}

// Writable returns nil if a new journal may be opened. The streams take twice
// as much as this allows, so that the open calls can end.
func (s *Store) Writable() *mcp.Error { return s.roomFor("calls", &s.journalBytes) }

func (s *Store) roomFor(what string, used *atomic.Int64) *mcp.Error {
	if err := s.Reachable(); err != nil {
		return err
	}
	if used.Load() >= s.cfg.JournalBytes {
		return mcp.Errorf(mcp.CodeUnavailable, "the store is full: its %s take %d bytes, and the limit is %d (--journal-size). Try again once some have ended",
			what, used.Load(), s.cfg.JournalBytes)
	}
	return nil
}

// Run watches the store's health and writes history, until ctx ends. It calls
// back whenever the store has become reachable again.
func (s *Store) Run(ctx context.Context, back func()) {
	done := make(chan struct{})
	go func() { defer close(done); s.writeHistory(ctx) }()
	defer func() { <-done }()

	tick := time.NewTicker(pollEvery / 4)
	defer tick.Stop()
	for reachable := true; ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		if s.cfg.Conn.IsConnected() {
			s.connectedAt.Store(time.Now().UnixNano())
			if time.Now().UnixNano()-s.polledAt.Load() >= int64(pollEvery) {
				s.check(ctx)
			}
		}
		if was := reachable; was != (s.Reachable() == nil) {
			if reachable = !was; reachable {
				s.cfg.Log.Info("the store is reachable again")
				back()
			} else {
				s.cfg.Log.Warn("the store is unreachable: requests that need it are refused until it is back")
			}
		}
	}
}

func (s *Store) check(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*attemptTimeout)
	defer cancel()
	if err := s.poll(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		if err := s.Open(ctx); err != nil {
			s.cfg.Log.Warn("the store's streams are gone, and cannot be made again", "cause", err)
		}
	}
}

func (s *Store) poll(ctx context.Context) error {
	st := s.streams.Load()
	var bytes uint64
	for _, stream := range st.calls {
		state, err := s.state(ctx, stream)
		if err != nil {
			return err
		}
		bytes += state.Bytes
	}
	sessions, err := s.state(ctx, st.sessions)
	if err != nil {
		return err
	}
	s.journalBytes.Store(int64(bytes))
	s.sessionBytes.Store(int64(sessions.Bytes))
	s.sessions.Store(int64(sessions.NumSubjects))
	now := time.Now().UnixNano()
	s.polledAt.Store(now)
	s.connectedAt.Store(now)
	return nil
}

// state asks through a fresh handle, because Info on a shared one is a data race.
func (s *Store) state(ctx context.Context, stream jetstream.Stream) (jetstream.StreamState, error) {
	fresh, err := s.js.Stream(ctx, stream.CachedInfo().Config.Name)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	info := fresh.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return info.State, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info.State, nil
}

// retry calls try until it returns nil or a verdict, or time runs out. Unless it is
// patient, it also gives up as soon as the store counts as unreachable.
func (s *Store) retry(ctx context.Context, patient bool, try func(context.Context) error) error {
	for began, wait := time.Now(), attemptTimeout; ; {
		if !patient && s.Reachable() != nil {
			return errUnreachable
		}
		err := s.attempt(ctx, wait, try)
		if errors.Is(err, context.DeadlineExceeded) { // a store that is only slow would be slowed further by copies
			wait = min(wait+wait/2, 4*attemptTimeout)
		}
		if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrFenced) || errors.Is(err, nats.ErrConnectionClosed) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
		if ctx.Err() != nil || time.Since(began) > Patience {
			return fmt.Errorf("the store did not answer in time: %w", err)
		}
	}
}

// attempt waits for its turn before its time starts. A backlog thus queues here,
// where it costs nothing, and not in NATS, where it would time out and be sent again.
func (s *Store) attempt(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return try(ctx)
}

// get returns the first message of subject from seq on, or with seq 0 its last.
func (s *Store) get(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) (msg *jetstream.RawStreamMsg, err error) {
	err = s.retry(ctx, false, func(ctx context.Context) error {
		msg, err = getOnce(ctx, stream, subject, seq)
		return err
	})
	return msg, err
}

func getOnce(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) (msg *jetstream.RawStreamMsg, err error) {
	if seq == 0 {
		msg, err = stream.GetLastMsgForSubject(ctx, subject)
	} else {
		msg, err = stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subject))
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	return msg, err
}

// opened returns the streams, or an error until the store has been opened.
func (s *Store) opened() (*streams, error) {
	if st := s.streams.Load(); st != nil {
		return st, nil
	}
	return nil, errUnreachable
}

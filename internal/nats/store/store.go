// Package store keeps journals, sessions, history and keys in JetStream.
//
// It reads only from stream leaders, since a follower may lack an acknowledged write.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/internal/nats/receipts"
	"github.com/callstead/callstead/internal/protocol/wire"
)

// Config describes a [Store].
type Config struct {
	Conn      *nats.Conn
	Namespace wire.Namespace
	// Domain is the JetStream domain that holds the streams, or empty for that of the server.
	Domain string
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
	// DiskFailed reports that the only copy of the store takes no more writes, which
	// NATS does not tell its clients. It is nil where the node cannot know.
	DiskFailed func() bool
	// MarkFolder records a format in the data folder of an embedded NATS. It is nil for any other.
	MarkFolder func(format int) error
	// AwaitReaders returns once every live node reads a format. It is nil where there are no other nodes.
	AwaitReaders func(ctx context.Context, format int) error
	// OtherNodes lists the other nodes that are believed alive. It is nil where there are none.
	OtherNodes func() []string

	// Addresses holds, by their names, those of the NATS servers that the nodes embed.
	Addresses map[string]string

	// Receipts is set on the node that holds the only copy of the store, and Damaged names the streams whose files it found damaged.
	Receipts *receipts.Log
	Damaged  []string
	// Server names the NATS server that this node embeds, if that has files. Wipe
	// overwrites there the messages of a stream that came before upTo and are not kept.
	Server string
	Wipe   func(ctx context.Context, stream string, upTo uint64, kept func(seq uint64) bool) error
	// Fsync says that Server waits for the disk at every write.
	Fsync bool
	// StageInMemory makes the batches of a stream cheap, on the node that holds its only copy.
	StageInMemory func(stream string) error

	Log *slog.Logger
}

var (
	// ErrNotFound is the leader's word that a subject is empty.
	ErrNotFound = errors.New("not in the store")
	// ErrFenced says that someone else has written since.
	ErrFenced = errors.New("another node has written to this journal")
)

// A Store is one namespace's streams.
type Store struct {
	cfg     Config
	js      jetstream.JetStream
	streams atomic.Pointer[streams]
	writes  atomic.Uint64
	turns   chan struct{}
	history history
	endings endings
	table   headTable
	marks   marks
	counts  sessionCounts
	format  formatState

	// checked says that the journals have been compared with the receipts.
	checked atomic.Bool
	// These are times in nanoseconds: of the last good poll, and of the last sight of a connection.
	polledAt, connectedAt atomic.Int64
	// The sizes are those of the last poll, plus what this node has written since.
	sessionBytes, sessions atomic.Int64
}

// New returns a store that is unreachable until [Store.Open] succeeds.
func New(cfg Config) (*Store, error) {
	js, err := jetstream.NewWithAPIPrefix(cfg.Conn, cfg.apiPrefix())
	if err != nil {
		return nil, err
	}
	s := &Store{cfg: cfg, js: js, turns: make(chan struct{}, maxInFlight)}
	s.history.wake, s.history.flushing = make(chan struct{}, 1), make(chan struct{}, 1)
	s.table.turn = make(chan struct{}, 1)
	s.endings.mine = map[string]bool{}
	return s, nil
}

// apiPrefix begins the subject of every request to JetStream.
func (cfg *Config) apiPrefix() string {
	if cfg.Domain == "" {
		return jetstream.DefaultAPIPrefix
	}
	return "$JS." + cfg.Domain + ".API."
}

// CloseReceipts ends the keeping of receipts.
func (s *Store) CloseReceipts() {
	if s.cfg.Receipts != nil {
		s.cfg.Receipts.Close()
	}
}

// opened returns the streams, or an error until the store has been opened.
func (s *Store) opened() (*streams, error) {
	if st := s.streams.Load(); st != nil {
		return st, nil
	}
	return nil, errUnreachable
}

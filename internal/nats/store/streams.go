package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/events"
)

// A call's shard token is the first character of its id. The tokens are dealt
// out over the call streams, so the subjects are the same for any number of them.
const shardTokens = "abcdefghijklmnopqrstuvwxyz234567"

// MaxShards is the most streams over which journals can be spread.
const MaxShards = len(shardTokens)

const shardsKey = "callstead.shards"

// errNotClustered is how a lone JetStream server refuses several replicas.
var errNotClustered = &jetstream.APIError{ErrorCode: 10074}

// A Mismatch is a store that this node must not use. Trying again will not help.
type Mismatch string

func (m Mismatch) Error() string { return string(m) }

type streams struct {
	// all holds each of the others.
	all []jetstream.Stream

	meta, sessions, history, approvals, locks jetstream.Stream
	calls                                     []*shard
	// joins is the stream of the sessions again.
	joins *shard
}

func (st *streams) ofCall(id string) *shard { return st.calls[st.shardOf(id)] }

func (st *streams) shardOf(id string) int {
	return strings.IndexByte(shardTokens, id[0]) % len(st.calls)
}

func (s *Store) subject(tokens ...string) string {
	return string(s.cfg.Namespace) + "." + strings.Join(tokens, ".")
}

// Probe returns nil once JetStream can be expected to answer. A cluster that is
// still forming ignores requests, so it asks often rather than wait for one answer.
func (s *Store) Probe(ctx context.Context) error {
	switch {
	case !s.cfg.Conn.IsConnected():
		return nats.ErrDisconnected
	case s.cfg.Conn.ConnectedClusterName() == "":
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 4*attemptTimeout)
	defer cancel()
	often := untilAnswered
	often.first = attemptTimeout / 8
	return s.retry(ctx, often, func(ctx context.Context) error {
		_, err := s.js.AccountInfo(ctx)
		return err
	})
}

// Open finds the streams, makes those that are missing, and applies the limits.
func (s *Store) Open(ctx context.Context) error {
	var meta jetstream.Stream
	err := s.retry(ctx, untilAnswered, func(ctx context.Context) (err error) { meta, err = s.openMeta(ctx); return err })
	if err != nil {
		return err
	}
	config := meta.CachedInfo().Config
	shards, _ := strconv.Atoi(config.Metadata[shardsKey])
	switch format := formatOf(config); {
	case format > events.NewestFormat:
		return NewerFormat("the store in namespace "+string(s.cfg.Namespace), format)
	case format < 1 || shards < 1 || shards > MaxShards:
		return Mismatch(fmt.Sprintf("stream %s is not Callstead's: choose another --namespace", config.Name))
	case s.cfg.Shards != 0 && s.cfg.Shards != shards:
		return Mismatch(fmt.Sprintf("the store was made with --shards %d, which cannot change to %d: leave the flag out", shards, s.cfg.Shards))
	}

	if s.unreplicated(meta.CachedInfo()) {
		s.cfg.Log.Warn("the store has only one copy, although its NATS is a cluster: start a node with --replicas 3, or with --replicas 1 if that is meant")
	}
	replicas := cmp.Or(s.cfg.Replicas, config.Replicas)
	var all []jetstream.Stream
	ensure := func(config jetstream.StreamConfig) (stream jetstream.Stream) {
		config.Replicas = replicas
		if err == nil {
			err = s.retry(ctx, untilAnswered, func(ctx context.Context) (err error) { stream, err = s.ensure(ctx, config); return err })
			all = append(all, stream)
		}
		return stream
	}
	ensureShard := func(config jetstream.StreamConfig) *shard {
		config.AllowAtomicPublish = s.cfg.Fsync
		stream := &shard{Stream: ensure(config)}
		stream.pipeline = s.newPipeline(stream, s.leastBatch(config.Name, replicas))
		return stream
	}
	st := &streams{meta: ensure(config)}
	st.joins = ensureShard(s.journalConfig("SESSIONS", 2*s.cfg.JournalBytes, s.subject("session", ">")))
	st.sessions = st.joins.Stream
	st.approvals = ensure(s.journalConfig("APPROVALS", s.cfg.JournalBytes/4, s.subject("approval", ">")))
	st.locks = ensure(s.journalConfig("LOCKS", s.cfg.JournalBytes, s.subject("lock", ">")))
	history := s.config("HISTORY", s.cfg.HistoryBytes, s.subject("history"))
	history.MaxAge, history.Duplicates = s.cfg.HistoryAge, min(s.cfg.HistoryAge, time.Minute)
	st.history = ensure(history)
	for n := range shards {
		var subjects []string
		for i := n; i < MaxShards; i += shards {
			subjects = append(subjects, s.subject("call", shardTokens[i:i+1], "*"))
		}
		st.calls = append(st.calls, ensureShard(s.journalConfig("CALLS_"+strconv.Itoa(n), s.share(shards), subjects...)))
	}
	if err != nil {
		return err
	}
	if err := s.noteFormat(config); err != nil {
		return err
	}
	st.all = all
	s.streams.Store(st)
	if err := s.retry(ctx, untilAnswered, s.poll); err != nil || s.cfg.Receipts == nil || s.checked.Load() {
		return err
	}
	ctx = context.WithValue(ctx, unpolled{}, true)
	if err := s.repeatRollUps(ctx, st); err != nil {
		return fmt.Errorf("checking the journals: %w", err)
	}
	if err := s.checkReceipts(ctx, st); err != nil {
		return fmt.Errorf("checking the journals: %w", err)
	}
	s.checked.Store(true)
	return s.retry(ctx, untilAnswered, s.poll)
}

func (s *Store) openMeta(ctx context.Context) (jetstream.Stream, error) {
	config := s.config("META", 1<<20, s.subject("meta", "*"))
	config.AllowRollup = true
	config.Metadata = map[string]string{formatKey: strconv.Itoa(events.Format), shardsKey: strconv.Itoa(max(s.cfg.Shards, 1))}
	meta, err := s.js.Stream(ctx, config.Name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return meta, err
	}
	if err := s.checkNoRestore(ctx); err != nil {
		return nil, err
	}
	return s.createFirst(ctx, config)
}

// createFirst makes the stream whose number of replicas the others take.
func (s *Store) createFirst(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	// Only JetStream knows whether it is a cluster. The connection's server may be a
	// leaf node, which gives a cluster's name whatever stands behind it.
	chosen := cmp.Or(s.cfg.Replicas, s.cfg.DefaultReplicas)
	config.Replicas = cmp.Or(chosen, 3)
	stream, err := s.js.CreateStream(ctx, config)
	if chosen == 0 && errors.Is(err, errNotClustered) {
		config.Replicas = 1
		stream, err = s.js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("making stream %s with %d replicas (--replicas): %w", config.Name, config.Replicas, err)
	}
	return stream, nil
}

func (s *Store) config(name string, maxBytes int64, subjects ...string) jetstream.StreamConfig {
	config := jetstream.StreamConfig{Name: string(s.cfg.Namespace) + "_" + name, Subjects: subjects, MaxBytes: maxBytes}
	if s.cfg.InMemory {
		config.Storage = jetstream.MemoryStorage
	}
	return config
}

// journalConfig describes a stream that never drops a message by itself: an
// open call would lose its first events. Only a last record carries a lifetime.
func (s *Store) journalConfig(name string, maxBytes int64, subjects ...string) jetstream.StreamConfig {
	config := s.config(name, maxBytes+headroom, subjects...)
	config.Discard, config.AllowRollup, config.AllowMsgTTL = jetstream.DiscardNew, true, true
	return config
}

// ensure changes only what Callstead's flags govern or its promises need, and keeps whatever else an operator has set.
func (s *Store) ensure(ctx context.Context, want jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := s.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.js.CreateStream(ctx, want)
	}
	if err == nil {
		has := stream.CachedInfo().Config
		if s.cfg.Server == "" { // only a node that embeds the server knows whether it waits for the disk
			want.AllowAtomicPublish = has.AllowAtomicPublish
		}
		// Where direct reads are allowed, nats.go makes no others, and a follower may answer them.
		if has.MaxBytes != want.MaxBytes || has.MaxAge != want.MaxAge || has.Replicas != want.Replicas || has.AllowDirect ||
			has.AllowAtomicPublish != want.AllowAtomicPublish || (want.AllowMsgTTL && !has.AllowMsgTTL) {
			has.MaxBytes, has.MaxAge, has.Replicas, has.Duplicates = want.MaxBytes, want.MaxAge, want.Replicas, want.Duplicates
			has.AllowDirect, has.AllowMsgTTL, has.AllowAtomicPublish = false, has.AllowMsgTTL || want.AllowMsgTTL, want.AllowAtomicPublish
			stream, err = s.js.UpdateStream(ctx, has)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("stream %s: %w", want.Name, err)
	case want.AllowMsgTTL && !stream.CachedInfo().Config.AllowMsgTTL: // an old server ignores what it does not know
		return nil, Mismatch(fmt.Sprintf("NATS %s has no per-message lifetimes, so nothing would ever leave the store: use NATS 2.11 or later", s.cfg.Conn.ConnectedServerVersion()))
	}
	return stream, nil
}

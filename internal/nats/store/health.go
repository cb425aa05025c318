package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/mcp"
)

const (
	pollEvery = time.Second

	// The store counts as unreachable after this long without a connection, or
	// without an answer. The second outlasts the election of a new stream leader.
	disconnectedFor = 750 * time.Millisecond
	unansweredFor   = 12 * time.Second
)

var (
	errUnreachable = mcp.Errorf(mcp.CodeUnavailable, "the node cannot reach its store (NATS JetStream): try again shortly")
	errDiskFailed  = mcp.Errorf(mcp.CodeUnavailable, "the node's store cannot write to its disk, which may be full: try again once the node has been restarted")
)

// Reachable returns nil if requests to the store are likely to be answered.
func (s *Store) Reachable() *mcp.Error {
	if s.cfg.DiskFailed != nil && s.cfg.DiskFailed() {
		return errDiskFailed
	}
	now := time.Now().UnixNano()
	if now-s.polledAt.Load() > int64(unansweredFor) || (now-s.connectedAt.Load() > int64(disconnectedFor) && !s.cfg.Conn.IsConnected()) {
		return errUnreachable
	}
	return nil
}

// Run watches the store's health and writes history, until ctx ends. It calls
// back whenever the store has become reachable again.
func (s *Store) Run(ctx context.Context, back func()) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.writeHistory(ctx) })
	loops.Go(func() { s.answerPeers(ctx) })
	if s.cfg.Receipts != nil {
		loops.Go(func() { s.keepReceipts(ctx) })
	}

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
			// A full store is asked more often, so that room which has been made is soon used.
			if time.Now().UnixNano()-s.polledAt.Load() >= int64(pollEvery) || s.Full() != nil {
				s.check(ctx)
			}
		}
		if was := reachable; was != (s.Reachable() == nil) {
			reachable = !was
			if reachable {
				s.cfg.Log.Info("the store is reachable again")
				s.table.outdated.Store(true)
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
	_ = s.checkFormat(ctx) // the next check tries again
}

func (s *Store) poll(ctx context.Context) error {
	st, counted := s.streams.Load(), s.sessions.Load()
	for _, stream := range st.calls {
		known := stream.bytes.Load()
		info, err := s.info(ctx, stream)
		if err != nil {
			return err
		}
		stream.batches.Store(info.Config.AllowAtomicPublish)
		stream.bytes.Add(int64(info.State.Bytes) - known) // what was counted meanwhile may be missing from the answer
	}
	sessions, err := s.info(ctx, st.sessions)
	if err != nil {
		return err
	}
	st.joins.batches.Store(sessions.Config.AllowAtomicPublish)
	s.sessionBytes.Store(int64(sessions.State.Bytes))
	s.sessions.Add(int64(sessions.State.NumSubjects) - counted) // a session counted meanwhile may be missing from the answer
	now := time.Now().UnixNano()
	s.polledAt.Store(now)
	s.connectedAt.Store(now)
	return nil
}

func (s *Store) state(ctx context.Context, stream jetstream.Stream) (jetstream.StreamState, error) {
	info, err := s.info(ctx, stream)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

// info asks through a fresh handle, because Info on a shared one is a data race.
func (s *Store) info(ctx context.Context, stream jetstream.Stream) (*jetstream.StreamInfo, error) {
	fresh, err := s.js.Stream(ctx, stream.CachedInfo().Config.Name)
	if err != nil {
		return nil, err
	}
	info := fresh.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info, nil
}

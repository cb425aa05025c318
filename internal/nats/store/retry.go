package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// Patience is how long any request is repeated, and so how long a call waits for a store that is away.
const Patience = 2 * time.Minute

const (
	// attemptTimeout bounds one request to JetStream, which is then made again.
	attemptTimeout = time.Second
	retryPause     = 50 * time.Millisecond
	maxInFlight    = 256
)

// A policy says for how long a request is repeated.
type policy struct {
	// first is the time that the first attempt gets.
	first time.Duration
	// patient goes on while the store counts as unreachable.
	patient bool
	// anyAnswer stops at any error but silence, which is how NATS answers during an election.
	anyAnswer bool
}

var (
	whileReachable = policy{first: attemptTimeout}
	throughOutages = policy{first: attemptTimeout, patient: true}
	untilAnswered  = policy{first: attemptTimeout / 2, patient: true, anyAnswer: true}
)

// unpolled marks the context of the check at the start. Nobody polls the store yet, so
// one that is large counts as unreachable before the check ends, and must still be asked.
type unpolled struct{}

// retry calls try until it returns nil or a verdict, or time runs out.
func (s *Store) retry(ctx context.Context, p policy, try func(context.Context) error) error {
	for began, wait := time.Now(), p.first; ; {
		if !p.patient && ctx.Value(unpolled{}) == nil {
			if err := s.Reachable(); err != nil {
				return err
			}
		}
		err := s.attempt(ctx, wait, try)
		switch {
		case errors.Is(err, context.DeadlineExceeded): // a store that is only slow would be slowed further by copies
			wait = min(wait+wait/2, 4*attemptTimeout)
		case err == nil, p.anyAnswer, errors.Is(err, ErrNotFound), errors.Is(err, ErrFenced), errors.Is(err, nats.ErrConnectionClosed):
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
	// A request made now would wait in the client's buffer, and take effect long after its caller had given up.
	if s.cfg.Conn.IsClosed() {
		return nats.ErrConnectionClosed
	}
	if !s.cfg.Conn.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return try(ctx)
}

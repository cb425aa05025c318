package transport

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/mcp"
)

const (
	// slowAfter is the longest that a call runs before its client is watched.
	slowAfter = 20 * time.Millisecond
	// headersWithin is the longest that a client waits for a sign of life.
	headersWithin = 2 * time.Second
)

// A sharedTicker is one timer that all requests share, and that rests when there are none.
type sharedTicker struct{ beat atomic.Pointer[chan struct{}] }

// next returns a channel that is closed within slowAfter.
func (p *sharedTicker) next() <-chan struct{} {
	for {
		if beat := p.beat.Load(); beat != nil {
			return *beat
		}
		if beat := make(chan struct{}); p.beat.CompareAndSwap(nil, &beat) {
			time.AfterFunc(slowAfter, func() {
				p.beat.Store(nil)
				close(beat)
			})
		}
	}
}

// A cancellation is the cause with which a client on a socket ends a request's context.
type cancellation struct{ reason string }

func (*cancellation) Error() string { return "the client cancelled the request" }

var errCutShort = mcp.Errorf(mcp.CodeOutcomeUnknown, "the node shut down before the call finished: it may or may not have done its work")

// A clientWatch waits for a relay's next events, and for all else that can end or
// change its request. Most calls finish before slow is closed, and so cost no
// timer, no context and no subscription.
type clientWatch struct {
	*relay
	slow <-chan struct{}

	quiet          *time.Timer
	draining       <-chan struct{}
	inputClosed    <-chan struct{}
	overdue        <-chan time.Time
	sessionChanged chan struct{}
	stopListening  func()
	// woken is the detachment's, if the call is detached.
	woken <-chan struct{}
}

var always = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// wait reports whether the request goes on. If busy, it looks but does not block.
func (v *clientWatch) wait(busy bool) bool {
	ready := v.stream.Ready()
	if busy {
		ready = always
	}
	if v.quiet == nil {
		select {
		case <-ready:
			return true
		case <-v.slow:
			v.begin()
		}
	}
	select {
	case <-ready:
	case <-v.woken:
	case <-v.ctx.Done():
		if c, ok := errors.AsType[*cancellation](context.Cause(v.ctx)); ok && v.detached == nil {
			v.stream.Send(calls.Command{Cancel: &events.Cancelled{By: events.ByClient, Reason: c.reason}})
		}
		return false
	case <-v.quiet.C:
		v.quiet.Reset(v.cfg.KeepAlive)
		v.refreshSession()
		return v.out.keepAlive() == nil
	case <-v.sessionChanged:
		v.refreshSession()
	case <-v.inputClosed:
		v.inputClosed, v.unanswerable = nil, v.detached == nil
		if v.detached != nil {
			v.detached.hurry()
		}
	case <-v.draining:
		v.draining = nil
		if v.detached != nil {
			v.detached.hurry()
		} else if v.drain.handOver && v.alone {
			v.overdue = time.After(handOverAfter)
		} else if v.alone { // so that the client can come back after a restart, should the grace time not suffice
			v.stream.Send(calls.Command{Expose: true})
		}
	case <-v.overdue:
		v.leaving = true
		v.stream.Send(calls.Command{Expose: true})
	case <-v.drain.halted:
		if len(v.stream.Ready()) > 0 {
			return true // an outcome that has come goes first
		}
		switch {
		case (v.alone || v.detached != nil) && v.era.handOver():
		case v.params.meta.key != nil: // a repeat finds the call, wherever it has got to
			v.fail(errShuttingDown)
		default:
			v.fail(errCutShort)
		}
		return false
	}
	return true
}

func (v *clientWatch) begin() {
	v.quiet, v.draining = time.NewTimer(min(v.cfg.KeepAlive, headersWithin)), v.drain.begun
	v.inputClosed = v.channel.inputClosed
	if v.detached != nil {
		v.woken = v.detached.wake
	}
	if v.session != nil && (!v.mute || v.detached != nil) {
		changed := make(chan struct{}, 1)
		v.sessionChanged = changed
		v.stopListening = v.sys.Listen(core.TopicSession+v.session.ID, func([]byte) { signal(changed) })
		signal(changed) // it may have changed already
	}
}

// refreshSession follows logging/setLevel, and keeps the session in use.
func (v *clientWatch) refreshSession() {
	if v.sessionChanged == nil {
		return
	}
	state, err := v.sys.Session(v.ctx, v.from.Caller, v.session.ID)
	v.sessionClosed = errors.Is(err, core.ErrNoSession)
	if err == nil && !v.mute && state.Level != v.listener.Level {
		v.listener.Level = state.Level
		v.stream.SetLevel(state.Level)
	}
}

func (v *clientWatch) stop() {
	if v.quiet != nil {
		v.quiet.Stop()
	}
	if v.stopListening != nil {
		v.stopListening()
	}
}

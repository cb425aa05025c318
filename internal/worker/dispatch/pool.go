// Package dispatch gets attempts to the processes that run them. A [Pool] is a
// node's side of that: it knows who offers what and who has room. A [Host] is
// the other side.
package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/codec"
	"github.com/callstead/callstead/internal/engine/catalog"
	"github.com/callstead/callstead/internal/nats/members"
	"github.com/callstead/callstead/internal/nats/pipe"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/mcp"
)

const (
	// attachEvery renews the lease of every attempt on another process.
	attachEvery = 5 * time.Second
	checkEvery  = 50 * time.Millisecond
)

// PoolConfig describes a [Pool].
type PoolConfig struct {
	// Local is this node's own host.
	Local   *Host
	Members *members.Table
	// QueueTimeout is how long a call waits for a process with room.
	QueueTimeout time.Duration
	// Linger is how long the tools of a process that has gone stay listed, and
	// how long an interrupted call waits for any process to offer its tool.
	Linger time.Duration
	// ListChanged is told which list has changed.
	ListChanged func(events.Kind)
}

// A Pool places a node's attempts.
type Pool struct {
	cfg  PoolConfig
	self string
	pipe *pipe.Endpoint
	log  *slog.Logger

	catalog atomic.Pointer[catalog.Catalog]
	// changes counts the changes to any offer, and merged those that the catalogue shows.
	changes, merged atomic.Uint64
	merging         sync.Mutex

	// No owner is called under mu: it may run before the call returns, and come back here.
	mu      sync.Mutex
	peers   map[string]*peer
	tickets map[string]*Ticket // those placed on a peer, by call
	queue   queue
	turn    int
}

// A peer is another process that runs handlers.
type peer struct {
	beat                  wire.Heartbeat
	firstHeardAt, heardAt time.Time
	// entries are those of revision, and askedAt is when a newer one was last asked for.
	entries  []wire.Entry
	servers  []wire.Server
	revision string
	askedAt  time.Time
	// goneAt is when it left or began to drain.
	goneAt time.Time

	// mine counts this node's attempts that hold one of its slots, and others the rest, as of its last heartbeat.
	mine, others int
	// full is set by a refusal, until there is a sign of room.
	full bool
}

// NewPool returns a pool that knows only this node's handlers until it hears of others.
func NewPool(cfg PoolConfig) *Pool {
	local := cfg.Local.cfg
	p := &Pool{cfg: cfg, self: local.Self, pipe: local.Pipe, log: local.Log, peers: map[string]*peer{}, tickets: map[string]*Ticket{}}
	p.catalog.Store(catalog.Merge(nil))
	p.changes.Add(1)
	return p
}

// Receive takes a message from the pipe for frames.
func (p *Pool) Receive(from string, message []byte) {
	var frame wire.Frame
	if err := codec.Unmarshal(message, &frame); err != nil {
		p.log.Warn("cannot read a frame, so the attempts on its sender count as lost", "from", from, "cause", err)
		p.lose(func(t *Ticket) bool { return t.host == from })
		return
	}
	switch body := frame.Body.(type) {
	case nil:
	case *wire.Catalog:
		p.described(from, body)
	case *wire.Start, *wire.Attach, *wire.Listener, *wire.Reply, *wire.Cancel, *wire.Stop, *wire.Probe, *wire.Describe:
		p.cfg.Local.Receive(from, frame)
	case *wire.Progress:
		if frame.ID != 0 { // a nested call's, on its way to a handler here
			p.cfg.Local.Receive(from, frame)
		} else {
			p.fromHandler(from, frame)
		}
	default:
		p.fromHandler(from, frame)
	}
}

func (p *Pool) fromHandler(from string, frame wire.Frame) {
	if err := checkPayloads(frame.Body); err != nil {
		p.log.Error("a worker sent a malformed frame, which ends its call", "worker", from, "call", frame.Call, "cause", err)
		frame.Body = &wire.Return{Error: mcp.Errorf(mcp.CodeInternalError, "%s sent a malformed frame: %v", from, err)}
	}
	p.mu.Lock()
	t := p.tickets[frame.Call]
	if t == nil || t.host != from || t.attempt != frame.Attempt {
		// The call may have a new owner who is yet to attach, so the handler is left alone.
		p.mu.Unlock()
		return
	}
	switch body := frame.Body.(type) {
	case wire.Request:
		if body.Kind().Waits() {
			t.setWaiting(frame.ID, true)
		}
	case *wire.Return:
		t.setWaiting(0, true)
	case *wire.Refuse:
		t.release()
		if peer := p.peers[from]; peer != nil {
			peer.full = true
		}
	}
	p.unlockAndServe()
	t.owner.FromHandler(frame)
}

// Run watches the attempts on other processes and the queue, until ctx ends.
func (p *Pool) Run(ctx context.Context) {
	every(ctx, checkEvery, func() {
		p.forgetGone()
		p.Catalog()
		p.checkAttempts()
		p.expireQueue()
	})
}

func (p *Pool) checkAttempts() {
	absent, now := map[string]time.Duration{}, time.Now()
	p.lose(func(t *Ticket) bool {
		if _, known := absent[t.host]; !known {
			absent[t.host] = p.cfg.Members.Absent(t.host)
		}
		if gone := absent[t.host]; gone > members.Patience || (gone > 0 && t.started.Replayable) {
			return true
		}
		if t.grant != nil && t.grant.NeverArrived() {
			return true
		}
		if t.epoch > 0 && now.Sub(t.attachedAt) > attachEvery {
			t.attachedAt = now
			p.pipe.SendLazily(t.host, &wire.Frame{Call: t.started.Call, Attempt: t.attempt, Body: &wire.Attach{Epoch: t.epoch}})
		}
		return false
	})
}

// lose tells the owners of the matching attempts that those have ended.
func (p *Pool) lose(match func(*Ticket) bool) {
	var tell []func()
	p.mu.Lock()
	for _, t := range p.tickets {
		if !match(t) {
			continue
		}
		frame := wire.Frame{Call: t.started.Call, Attempt: t.attempt, Body: &wire.Gone{}}
		if t.epoch == 0 || (t.grant != nil && t.grant.NeverArrived()) {
			frame.Body = &wire.Refuse{} // it never began, so even a handler that cannot be replayed may run elsewhere
		}
		t.release()
		tell = append(tell, func() { t.owner.FromHandler(frame) })
	}
	p.mu.Unlock()
	for _, f := range tell {
		f()
	}
}

// Heartbeat describes this node.
func (p *Pool) Heartbeat() wire.Heartbeat { return p.cfg.Local.Heartbeat() }

// Queued returns the number of calls that wait for room.
func (p *Pool) Queued() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.length
}

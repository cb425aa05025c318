package dispatch

import (
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/nats/pipe"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/internal/worker/runner"
	"github.com/callstead/callstead/mcp"
)

// An Owner is the actor of a call.
type Owner interface {
	// FromHandler takes a frame. It may block a handler that is far ahead of it.
	FromHandler(wire.Frame)
	// HostDraining says that the host of an attempt is shutting down.
	HostDraining(attempt int)
	// Placed ends a wait in the queue.
	Placed(host string, err *mcp.Error)
}

// A Ticket is one call's dealings with the pool. Only its owner calls its methods.
type Ticket struct {
	pool    *Pool
	owner   Owner
	started *events.Started

	// local is the attempt that runs in this process. It needs no lock, and
	// shared says that the ticket has ever needed one.
	local  *runner.Run
	shared bool

	// The rest is under the pool's lock.
	host    string
	attempt int
	// epoch is set once the host has been sent the attempt.
	epoch      int
	grant      *pipe.Receipt
	attachedAt time.Time
	// waits holds the handler's open requests, during which it holds no slot.
	waits []uint64

	queued   *list.Element
	queuedAt time.Time
	resuming bool
}

// Ticket returns the ticket of a call.
func (p *Pool) Ticket(started *events.Started, owner Owner) *Ticket {
	return &Ticket{pool: p, owner: owner, started: started}
}

// Place reserves a host for an attempt: this node if it has the handler, and
// else the process with the most room. If there is none it returns "", and the
// call queues. With resuming, the handler has run before.
func (t *Ticket) Place(attempt int, waited time.Duration, resuming bool) string {
	p := t.pool
	if e := p.Catalog().Version(t.started.Target); e != nil && slices.Contains(e.Hosts, p.self) &&
		(!p.cfg.Local.draining.Load() || len(e.Hosts) == 1) {
		return p.self
	}
	t.shared = true
	p.mu.Lock()
	defer p.mu.Unlock()
	t.release()
	t.attempt, t.queuedAt, t.resuming = attempt, time.Now().Add(-waited), resuming
	if p.queue.waitsFor(t.started.Target) || !t.reserve() {
		p.queue.push(t)
	}
	return t.host
}

// RunsElsewhere reports whether another process offers the call's handler.
func (t *Ticket) RunsElsewhere() bool {
	e := t.pool.Catalog().Version(t.started.Target)
	return e != nil && slices.ContainsFunc(e.Hosts, func(host string) bool { return host != t.pool.self })
}

func (t *Ticket) reserve() bool {
	p := t.pool
	entry := p.catalog.Load().Version(t.started.Target)
	if entry == nil {
		return false
	}
	best, most := "", 0
	for i := range entry.Hosts {
		// Equals take turns, because the search starts one further each time.
		host := entry.Hosts[(i+p.turn)%len(entry.Hosts)]
		if host == p.self && !p.cfg.Local.draining.Load() {
			t.host = host
			return true
		}
		peer := p.peers[host]
		if peer == nil || peer.full || peer.mine >= peer.beat.Slots || !peer.goneAt.IsZero() || !p.pipe.Unheard(host).IsZero() {
			continue
		}
		if free := peer.beat.Slots - peer.mine - peer.others; best == "" || free > most {
			best, most = host, free
		}
	}
	p.turn++
	if best != "" {
		t.occupy(best)
	}
	return best != ""
}

func (t *Ticket) occupy(host string) {
	t.host, t.pool.tickets[t.started.Call] = host, t
	t.count(1)
}

func (t *Ticket) count(n int) {
	if peer := t.pool.peers[t.host]; peer != nil {
		peer.mine = max(peer.mine+n, 0)
		peer.full = peer.full && n > 0
	}
}

func (t *Ticket) setWaiting(request uint64, waiting bool) {
	switch i := slices.Index(t.waits, request); {
	case waiting && i < 0:
		t.waits = append(t.waits, request)
		if len(t.waits) == 1 {
			t.count(-1)
		}
	case !waiting && i >= 0:
		t.waits = slices.Delete(t.waits, i, i+1)
		if len(t.waits) == 0 {
			t.count(1)
		}
	}
}

// release gives up the ticket's place on a host or in the queue.
func (t *Ticket) release() {
	p := t.pool
	p.queue.remove(t)
	if p.tickets[t.started.Call] == t {
		delete(p.tickets, t.started.Call)
		if len(t.waits) == 0 {
			t.count(-1)
		}
	}
	t.host, t.epoch, t.grant, t.waits = "", 0, nil, nil
}

// Send sends a frame to the host of an attempt.
func (t *Ticket) Send(host string, frame wire.Frame) {
	if host == t.pool.self {
		t.sendLocal(frame)
	} else {
		t.sendRemote(host, frame)
	}
}

func (t *Ticket) sendRemote(host string, frame wire.Frame) {
	p := t.pool
	t.shared = true
	p.mu.Lock()
	current := t.host == host && t.attempt == frame.Attempt
	if _, start := frame.Body.(*wire.Start); start && !current { // the host has gone since it was reserved
		p.mu.Unlock()
		t.tell(frame, &wire.Refuse{})
		return
	}
	defer p.unlockAndServe()
	switch body := frame.Body.(type) {
	case *wire.Start:
		t.epoch, t.attachedAt = body.Epoch, time.Now()
		body.PermitUntilMS = p.peers[host].uptimeAt(body.PermitEnds)
		t.grant, _ = p.pipe.Send(host, &frame) // a failure shows in the receipt
		return
	case *wire.Attach:
		t.release()
		t.attempt, t.epoch, t.attachedAt = frame.Attempt, body.Epoch, time.Now()
		t.occupy(host)
	case *wire.Reply:
		if current {
			t.setWaiting(frame.ID, false)
		}
	case *wire.Stop:
		returned := slices.Contains(t.waits, 0)
		if current {
			t.release()
		}
		if returned {
			p.pipe.SendLazily(host, &frame)
			return
		}
	}
	_, _ = p.pipe.Send(host, &frame) // a loss is made good by the next attach
}

func (t *Ticket) sendLocal(frame wire.Frame) {
	switch body := frame.Body.(type) {
	case *wire.Start:
		host := t.pool.cfg.Local
		registry := host.cfg.Registry
		handler := registry.Handler(body.Target)
		if handler == nil {
			t.tell(frame, &wire.Refuse{})
			return
		}
		var link runner.Link = localLink{t}
		if registry.Intercept != nil {
			link = registry.Intercept(frame, link)
		}
		t.local = runner.NewRun(context.Background(), frame, link, nil)
		host.execute(t.local, handler)
	case *wire.Attach:
		// An attempt that ran here for another node goes on. One of this node's own was stopped with its actor.
		t.local = t.pool.cfg.Local.takeBack(frame, localLink{t})
		if t.local == nil {
			t.tell(frame, &wire.Gone{})
			return
		}
		for _, open := range t.local.Unanswered() {
			t.owner.FromHandler(open)
		}
	default:
		if t.local != nil && t.local.Attempt == frame.Attempt {
			t.local.Deliver(frame)
		}
	}
}

func (t *Ticket) tell(frame wire.Frame, body wire.Body) {
	frame.Body = body
	t.owner.FromHandler(frame)
}

type localLink struct{ ticket *Ticket }

func (l localLink) Send(frame wire.Frame) { l.ticket.owner.FromHandler(frame) }

// Close ends the ticket. A handler on another process goes on, for the call's next owner.
func (t *Ticket) Close() {
	if t.local != nil {
		t.local.Deliver(wire.Frame{Body: &wire.Stop{}})
	}
	if t.shared {
		t.pool.mu.Lock()
		t.release()
		t.pool.unlockAndServe()
	}
}

package dispatch

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callstead/callstead/internal/nats/members"
	"github.com/callstead/callstead/internal/nats/pipe"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/internal/worker/runner"
	"github.com/callstead/callstead/mcp"
)

// HostConfig describes a [Host].
type HostConfig struct {
	Self     string
	Registry *runner.Registry
	Pipe     *pipe.Endpoint
	Beacon   *members.Beacon
	// Slots bounds the handlers that work at once for other processes.
	Slots int
	// OrphanGrace is how long a handler goes on without word from an owner.
	OrphanGrace time.Duration
	Log         *slog.Logger
}

// A Host runs a registry's handlers for the nodes that own their calls. Every
// worker is one, and so is every node.
type Host struct {
	cfg        HostConfig
	since      time.Time
	slots      slots
	revision   atomic.Pointer[string]
	draining   atomic.Bool
	goroutines runner.Goroutines
	// handlers counts the goroutines that are inside a handler, for this node or another.
	handlers atomic.Int64

	mu   sync.Mutex
	runs map[string]*hosted
}

// hosted is an attempt whose owner is another process.
type hosted struct {
	host  *Host
	run   *runner.Run
	owner atomic.Pointer[string]
	// local is set once this node itself owns the call.
	local atomic.Pointer[runner.Link]
	// epoch and heardAt are under the host's lock.
	epoch   int
	heardAt time.Time
}

// NewHost returns a host, which takes frames through [Host.Receive].
func NewHost(cfg HostConfig) *Host {
	h := &Host{cfg: cfg, since: time.Now(), runs: map[string]*hosted{}}
	h.slots = slots{limit: cfg.Slots, room: cfg.Beacon.Beat}
	h.Changed()
	return h
}

// Changed tells the cluster that the registry has changed.
func (h *Host) Changed() {
	revision := rand.Text()[:12]
	h.revision.Store(&revision)
	h.cfg.Beacon.Beat()
}

// Heartbeat describes this process.
func (h *Host) Heartbeat() wire.Heartbeat {
	info := h.cfg.Registry.Info
	return wire.Heartbeat{
		ID: h.cfg.Self, Name: info.Name, Version: info.Version, SinceMS: h.since.UnixMilli(), UptimeMS: time.Since(h.since).Milliseconds(),
		Revision: *h.revision.Load(), Slots: h.cfg.Slots, Busy: h.slots.used(), Draining: h.draining.Load(),
	}
}

// Receive takes a frame that a node sent.
func (h *Host) Receive(from string, frame wire.Frame) {
	switch body := frame.Body.(type) {
	case *wire.Describe:
		revision := *h.revision.Load() // first, so that a change meanwhile is asked for again
		h.answer(from, frame, &wire.Catalog{Revision: revision, Entries: h.cfg.Registry.Entries(), Servers: h.cfg.Registry.Servers()})
	case *wire.Start:
		h.start(from, frame, body)
	case *wire.Attach:
		h.attach(from, frame, body)
	default:
		h.mu.Lock()
		r := h.runs[frame.Call]
		current := r != nil && r.run.Attempt == frame.Attempt && *r.owner.Load() == from
		if _, stop := body.(*wire.Stop); stop && current {
			delete(h.runs, frame.Call)
		}
		h.mu.Unlock()
		if current {
			r.run.Deliver(frame)
		}
	}
}

func (h *Host) answer(to string, frame wire.Frame, body wire.Body) {
	frame.Body = body
	_, _ = h.cfg.Pipe.Send(to, &frame) // a node that does not hear asks again
}

func (h *Host) start(from string, frame wire.Frame, start *wire.Start) {
	handler := h.cfg.Registry.Handler(start.Target)
	h.mu.Lock()
	old := h.runs[frame.Call]
	if handler == nil || h.draining.Load() || (old != nil && old.epoch > start.Epoch) || !h.slots.try() {
		h.mu.Unlock()
		h.answer(from, frame, &wire.Refuse{})
		return
	}
	r := &hosted{host: h, epoch: start.Epoch, heardAt: time.Now()}
	r.owner.Store(&from)
	r.run = runner.NewRun(context.Background(), frame, r, &h.slots)
	r.run.Permit(h.since, start.PermitUntilMS)
	h.runs[frame.Call] = r
	h.mu.Unlock()
	if old != nil {
		old.stop()
	}
	h.execute(r.run, handler)
}

func (h *Host) execute(run *runner.Run, handler runner.Handler) {
	h.handlers.Add(1)
	h.goroutines.Go(func() {
		defer h.handlers.Add(-1)
		run.Execute(handler, h.cfg.Log)
	})
}

func (h *Host) attach(from string, frame wire.Frame, attach *wire.Attach) {
	h.mu.Lock()
	r := h.runs[frame.Call]
	known := r != nil && r.run.Attempt == frame.Attempt
	obeyed := known && attach.Epoch >= r.epoch
	if obeyed {
		r.epoch, r.heardAt = attach.Epoch, time.Now()
		r.owner.Store(&from)
	}
	h.mu.Unlock()
	if !known {
		h.answer(from, frame, &wire.Gone{})
	} else if obeyed {
		for _, open := range r.run.Unanswered() {
			r.Send(open)
		}
	}
}

// takeBack returns the attempt that frame names, if it runs here, and makes it report to link.
func (h *Host) takeBack(frame wire.Frame, link runner.Link) *runner.Run {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.runs[frame.Call]
	if r == nil || r.run.Attempt != frame.Attempt || r.epoch > frame.Body.(*wire.Attach).Epoch {
		return nil
	}
	delete(h.runs, frame.Call)
	r.local.Store(&link)
	return r.run
}

// Send implements runner.Link.
func (r *hosted) Send(frame wire.Frame) {
	if link := r.local.Load(); link != nil {
		(*link).Send(frame)
		return
	}
	out := r.host.cfg.Pipe
	if step, isStep := frame.Body.(*wire.Step); isStep && step.Begun {
		out.SendLazily(*r.owner.Load(), &frame) // it shares a packet with its record, if the step is short
		return
	}
	switch frame.Body.(type) {
	case *wire.Progress, *wire.Log:
		if owner := *r.owner.Load(); out.Yield(owner) {
			_, _ = out.Send(owner, &frame) // notes do not wait for an owner that is away
		}
	default:
		// Any other loss is made good when the owner next attaches.
		if _, err := out.Send(*r.owner.Load(), &frame); errors.Is(err, pipe.ErrTooLarge) {
			r.host.answer(*r.owner.Load(), frame, &wire.Return{Error: mcp.Errorf(mcp.CodeLimit,
				"the handler produced a message of more than %d bytes, which no node can take", pipe.MaxMessage)})
		}
	}
}

func (r *hosted) stop() { r.run.Deliver(wire.Frame{Body: &wire.Stop{}}) }

// Run stops the handlers that stay without an owner, until ctx ends.
func (h *Host) Run(ctx context.Context) {
	defer h.goroutines.Close()
	every(ctx, time.Second, func() {
		h.stopRuns(func(r *hosted) bool { return time.Since(r.heardAt) > h.cfg.OrphanGrace }, "stopped a handler whose call has no owner")
	})
}

func (h *Host) stopRuns(match func(*hosted) bool, why string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for call, r := range h.runs {
		if match(r) {
			h.cfg.Log.Warn(why, "call", call, "name", r.run.Start.Target.Name)
			delete(h.runs, call)
			r.stop()
		}
	}
}

// Drain refuses new calls from now on.
func (h *Host) Drain() {
	h.draining.Store(true)
	h.cfg.Beacon.Beat()
}

// Idle reports whether no handler runs here, and every result has reached its owner.
func (h *Host) Idle() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.runs) == 0 && h.handlers.Load() == 0
}

// Stop ends the handlers that still run for other processes.
func (h *Host) Stop() {
	h.stopRuns(func(*hosted) bool { return true }, "stopped a handler at the end of the grace time")
}

func every(ctx context.Context, period time.Duration, do func()) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

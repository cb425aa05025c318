package dispatch

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/encoding/codec"
	"github.com/callstead/callstead/internal/nats/embedded"
	"github.com/callstead/callstead/internal/nats/pipe"
	"github.com/callstead/callstead/internal/protocol/wire"
	"github.com/callstead/callstead/internal/worker/runner"
	"github.com/callstead/callstead/mcp"
)

// A rig is a pool on a real NATS. The test speaks for its workers, and is the owner of its calls.
type rig struct {
	*testing.T
	pool *Pool
	conn *nats.Conn
	// told holds what the owners were told, in order.
	told []string
}

var (
	quiet = slog.New(slog.DiscardHandler)
	tool  = events.Target{Kind: events.Tool, Name: "tool", Version: "1"}
)

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t}
	server, err := embedded.Start(embedded.Config{Log: quiet})
	r.must(err)
	t.Cleanup(server.Close)
	r.conn, err = nats.Connect("", nats.InProcessServer(server))
	r.must(err)
	t.Cleanup(r.conn.Close)
	local := &Host{cfg: HostConfig{Self: "node.a", Registry: new(runner.Registry), Pipe: r.endpoint("node.a"), Log: quiet}}
	local.revision.Store(new("r"))
	r.pool = NewPool(PoolConfig{Local: local, QueueTimeout: time.Hour, ListChanged: func(events.Kind) {}})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) endpoint(id string) *pipe.Endpoint {
	e := pipe.New(r.conn, "test", id, quiet)
	r.Cleanup(e.Close)
	return e
}

func (r *rig) worker(id string, slots int, target events.Target) {
	r.must(r.endpoint(id).Listen(func(string, []byte) {}))
	r.pool.Heard(wire.Heartbeat{ID: id, Slots: slots, Revision: "r"})
	entry := wire.Entry{Target: target, Definition: json.RawMessage(`{"name":"tool","inputSchema":{"type":"object"}}`)}
	r.from(id, wire.Frame{Body: &wire.Catalog{Revision: "r", Entries: []wire.Entry{entry}}})
}

func (r *rig) from(worker string, frame wire.Frame) { r.pool.Receive(worker, codec.Marshal(&frame)) }

type owner struct {
	*rig
	call string
}

func (o owner) FromHandler(f wire.Frame) {
	o.told = append(o.told, fmt.Sprintf("%s %T", o.call, f.Body))
}
func (o owner) HostDraining(int) { o.told = append(o.told, o.call+" draining") }

func (o owner) Placed(host string, err *mcp.Error) {
	if err != nil {
		host = fmt.Sprint(err.Code)
	}
	o.told = append(o.told, o.call+" "+host)
}

// place returns the ticket of a call whose tenant is the first letter of its id.
func (r *rig) place(call string, waited time.Duration, resuming bool) (*Ticket, string) {
	t := r.pool.Ticket(&events.Started{Call: call, Target: tool, Caller: events.Caller{Tenant: call[:1]}, Replayable: true}, owner{r, call})
	return t, t.Place(1, waited, resuming)
}

func (r *rig) want(told ...string) {
	r.Helper()
	if !slices.Equal(r.told, told) {
		r.Errorf("the owners were told %q, want %q", r.told, told)
	}
	r.told = nil
}

func TestACallGoesToTheWorkerWithTheMostRoomOrQueues(t *testing.T) {
	r := newRig(t)
	r.worker("worker.small", 1, tool)
	r.worker("worker.large", 3, tool)
	var hosts []string
	for i := range 5 {
		_, host := r.place(fmt.Sprint("a", i), 0, false)
		hosts = append(hosts, host)
	}
	slices.Sort(hosts[2:4]) // by then both have room for one
	if want := []string{"worker.large", "worker.large", "worker.large", "worker.small", ""}; !slices.Equal(hosts, want) || r.pool.Queued() != 1 {
		t.Errorf("the hosts are %q with %d queued, want %q", hosts, r.pool.Queued(), want)
	}
}

func TestTenantsTakeTurnsInTheQueue(t *testing.T) {
	r := newRig(t)
	r.worker("worker.w", 1, tool)
	tickets := map[string]*Ticket{}
	for _, call := range []string{"a0", "a1", "a2", "a3", "b1"} {
		tickets[call], _ = r.place(call, 0, false)
	}
	for _, call := range []string{"a0", "a1", "b1", "a2"} {
		tickets[call].Close()
	}
	r.want("a1 worker.w", "b1 worker.w", "a2 worker.w", "a3 worker.w")
}

func TestAHandlerHoldsItsSlotInAStepButNotInASleep(t *testing.T) {
	r := newRig(t)
	r.worker("worker.w", 1, tool)
	r.place("a0", 0, false)
	r.place("a1", 0, false)
	r.from("worker.w", wire.Frame{Call: "a0", Attempt: 1, ID: 1, Body: &wire.Step{Name: "s"}})
	r.want("a0 *wire.Step")
	r.from("worker.w", wire.Frame{Call: "a0", Attempt: 1, ID: 2, Body: &wire.Sleep{MS: 1}})
	r.want("a1 worker.w", "a0 *wire.Sleep")
}

func TestOnlyTheCurrentAttemptOnItsOwnHostIsHeard(t *testing.T) {
	r := newRig(t)
	r.worker("worker.w", 1, tool)
	r.place("a0", 0, false)
	r.from("worker.other", wire.Frame{Call: "a0", Attempt: 1, Body: &wire.Gone{}})
	r.from("worker.w", wire.Frame{Call: "a0", Attempt: 2, Body: &wire.Gone{}})
	r.want()
}

func TestAWorkerThatRefusedOrDrainsGetsNoCalls(t *testing.T) {
	r := newRig(t)
	r.worker("worker.w", 2, tool)
	r.place("a0", 0, false)
	r.from("worker.w", wire.Frame{Call: "a0", Attempt: 1, Body: &wire.Refuse{}})
	r.place("a1", 0, false)
	r.want("a0 *wire.Refuse")
	r.pool.Heard(wire.Heartbeat{ID: "worker.w", Slots: 2, Busy: 1, Revision: "r"})
	r.want("a1 worker.w")
	r.pool.Heard(wire.Heartbeat{ID: "worker.w", Slots: 2, Revision: "r", Draining: true})
	r.place("a2", 0, false)
	r.want("a1 draining")
	if r.pool.Queued() != 1 {
		t.Errorf("%d calls are queued, want the last", r.pool.Queued())
	}
}

func TestOnlyARetiredVersionIsNoPassingCondition(t *testing.T) {
	for name, tt := range map[string]struct {
		offer func(*rig)
		want  int
	}{
		"no worker":     {func(*rig) {}, mcp.CodeUnavailable},
		"no room":       {func(r *rig) { r.worker("worker.w", 0, tool) }, mcp.CodeLimit},
		"other version": {func(r *rig) { r.worker("worker.w", 1, events.Target{Kind: events.Tool, Name: "tool", Version: "2"}) }, mcp.CodeOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			tt.offer(r)
			r.place("a0", 2*time.Hour, true)
			r.place("a1", 0, true)
			r.pool.expireQueue()
			r.want(fmt.Sprint("a0 ", tt.want))
		})
	}
}

func TestAHandlerThatComesBackFromAWaitGoesAheadOfNewCalls(t *testing.T) {
	beats := 0
	s := slots{limit: 1, room: func() { beats++ }}
	s.try()
	turn := make(chan struct{})
	s.resuming = append(s.resuming, turn)
	s.Release()
	<-turn
	if s.try() || beats != 0 {
		t.Errorf("a new call got the slot, or room was announced %d times", beats)
	}
	s.Release()
	if !s.try() || beats != 1 {
		t.Errorf("a new call did not get the free slot, or room was announced %d times", beats)
	}
}

func TestTheStartsPermitEndsWithTheLeaseOnTheWorkersClock(t *testing.T) {
	r := newRig(t)
	r.worker("worker.w", 9, tool)
	permitUntil := func(call string, uptimeMS int64, ends events.Time) int64 {
		r.pool.Heard(wire.Heartbeat{ID: "worker.w", Slots: 9, Revision: "r", UptimeMS: uptimeMS})
		ticket, host := r.place(call, 0, false)
		start := &wire.Start{PermitEnds: ends}
		ticket.Send(host, wire.Frame{Call: call, Attempt: 1, Body: start})
		return start.PermitUntilMS
	}
	const hour = int64(time.Hour / time.Millisecond)
	inAnHour := events.Now().Add(time.Hour)
	if got := permitUntil("a0", 5*hour, inAnHour); got <= 5*hour || got > 6*hour {
		t.Errorf("a permit of an hour, for a worker that has run for five, ends at %d ms", got)
	}
	if none, unknown := permitUntil("a1", 5*hour, 0), permitUntil("a2", 0, inAnHour); none != 0 || unknown != 0 {
		t.Errorf("no permit ends at %d ms, and one for a worker of unknown uptime at %d ms", none, unknown)
	}
}

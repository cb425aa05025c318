package store

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/engine/calls"
	"github.com/callstead/callstead/internal/test/testbed"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// servers starts n NATS servers, as a cluster if there are several, and returns their URLs.
func servers(t *testing.T, n int, changes ...func(*server.Options)) (urls []string) {
	t.Parallel()
	routes, err := testbed.FreeAddrs(n)
	must(t, err)
	for i, route := range routes {
		opts := &server.Options{ServerName: strconv.Itoa(i), Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}
		if n > 1 {
			opts.Cluster = server.ClusterOpts{Name: "test", Host: opts.Host, Port: int(netip.MustParseAddrPort(route).Port()), PoolSize: -1}
			opts.Routes = server.RoutesFromStr("nats://" + strings.Join(routes, ",nats://"))
		}
		for _, change := range changes {
			change(opts)
		}
		s, err := server.NewServer(opts)
		must(t, err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		if !s.ReadyForConnections(testbed.Patience) {
			t.Fatal("NATS did not start")
		}
		urls = append(urls, s.ClientURL())
	}
	return urls
}

// A node is a store on a connection that can lose an ack.
type node struct {
	*Store
	net.Conn
	// loseAck, if set, is called in place of the next ack of a write.
	loseAck atomic.Pointer[func()]
}

func (n *node) Dial(network, address string) (_ net.Conn, err error) {
	n.Conn, err = net.Dial(network, address)
	return n, err
}

func (n *node) Write(p []byte) (int, error) { return n.Conn.Write(p) }

func (n *node) Read(p []byte) (int, error) {
	for {
		size, err := n.Conn.Read(p)
		if !bytes.Contains(p[:size], []byte(`{"stream":`)) {
			return size, err
		}
		lose := n.loseAck.Swap(nil)
		if lose == nil {
			return size, err
		}
		(*lose)()
	}
}

func open(t *testing.T, url, name string) *node { return openSharded(t, url, name, 0) }

func openSharded(t *testing.T, url, name string, shards int) *node {
	n := new(node)
	conn, err := nats.Connect(url, nats.SetCustomDialer(n), nats.NoReconnect(), nats.Timeout(testbed.Patience))
	must(t, err)
	t.Cleanup(conn.Close)
	n.Store, err = New(Config{
		Conn: conn, Namespace: "test", Node: name, Shards: shards, Log: quiet,
		JournalBytes: 64 << 20, HistoryBytes: 64 << 20, HistoryAge: time.Hour, SessionIdle: time.Hour,
	})
	must(t, err)
	must(t, testbed.Eventually(t.Context(), func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		return n.Open(ctx)
	}))
	n.polledAt.Store(time.Now().Add(time.Hour).UnixNano()) // in place of Run, whose replies must not be lost with an ack
	return n
}

func newCall(t *testing.T) string { return calls.Digest(t.Name()) }

func record(bodies ...events.Body) (evs []events.Event) {
	for _, body := range bodies {
		evs = append(evs, events.Event{Body: body})
	}
	return evs
}

// Append writes a record and waits for it. One with a keep is a roll-up.
func (s *Store) Append(ctx context.Context, call string, after uint64, evs []events.Event, index Index, keep time.Duration) (Head, error) {
	if keep == 0 {
		return s.await(ctx, Write{Call: call, After: after, Record: calls.Record{Events: evs}, Index: index})
	}
	return outcome(func(done func(Head, error)) {
		w := newWrite(ctx, call, after, index, done)
		w.data, w.keep, w.replaced = events.AppendRecord(nil, evs), keep, new(unfinished(index))
		s.send(w)
	})
}

func (s *Store) await(ctx context.Context, w Write) (Head, error) {
	w.Ending = cmp.Or(w.Ending, new(atomic.Bool))
	return outcome(func(done func(Head, error)) { s.Write(ctx, w, done) })
}

func outcome(write func(done func(Head, error))) (head Head, err error) {
	ended := make(chan struct{})
	write(func(h Head, e error) { head, err = h, e; close(ended) })
	<-ended
	return head, err
}

func (n *node) write(t *testing.T, call string, after Head, bodies ...events.Body) Head {
	t.Helper()
	head, err := n.Append(t.Context(), call, after.Seq, record(bodies...), Index{Node: n.cfg.Node}, 0)
	must(t, err)
	return head
}

func (n *node) read(t *testing.T, call string) ([]events.Event, Head) {
	t.Helper()
	head, err := n.Head(t.Context(), call)
	must(t, err)
	evs, head, err := n.Load(t.Context(), call, head)
	must(t, err)
	return evs, head
}

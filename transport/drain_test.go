package transport_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callstead/callstead/mcp"
	"github.com/callstead/callstead/transport"
)

func (n node) drain(ctx context.Context, handOver bool) <-chan error {
	done := make(chan error, 1)
	go func() { done <- n.Transports().Shutdown(ctx, handOver) }()
	return done
}

func TestADrainedNodeSendsItsClientsElsewhere(t *testing.T) {
	f := newFleet(t, 2, transport.Config{})
	leaving, staying := &fleet{nodes: f.nodes[:1]}, &fleet{nodes: f.nodes[1:]}
	g := f.newGate()
	old, fresh := leaving.dial(t, "http", legacy, ""), leaving.dial(t, "http", modern, "")
	oldCall, freshCall := old.post(old.text(1, "tools/call", g.call())), fresh.post(fresh.text(1, "tools/call", g.call()))
	last := oldCall.until(t, "params.progress")

	if err := receive(t, f.nodes[0].drain(t.Context(), true)); err != nil {
		t.Fatal(err)
	}
	if rest := oldCall.rest(t); len(rest) > 0 {
		t.Fatalf("the legacy stream ended with %s", rest[0].raw)
	}
	round := freshCall.until(t, "result").want(t, "result.resultType", "input_required").want(t, "result.inputRequests", "")

	old.fleet, fresh.fleet = staying, staying
	close(g.open)
	old.resume(last.eventID).until(t, "result").wantText(t, "through "+g.name)
	fresh.do("tools/call", nextRound(g.call(), round)).wantText(t, "through "+g.name)
	if len(g.entered) != 2 {
		t.Errorf("two calls ran their handler %d times", len(g.entered))
	}
}

func TestTheOfficialClientFollowsAHandOver(t *testing.T) {
	f := newFleet(t, 2, transport.Config{})
	var serving atomic.Int32
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.nodes[serving.Load()].Handler().ServeHTTP(w, r)
	}))
	defer front.Close()

	g, results := f.newGate(), make(chan string)
	for _, version := range []string{legacy, modern} {
		client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
		session := must(client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: front.URL + "/mcp"}, &sdk.ClientSessionOptions{ProtocolVersion: version}))
		defer session.Close()
		go func() {
			if result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "wait", Arguments: obj{"gate": g.name}}); err != nil {
				results <- err.Error()
			} else {
				results <- result.Content[0].(*sdk.TextContent).Text
			}
		}()
		receive(t, g.entered)
	}
	serving.Store(1)
	must(0, receive(t, f.nodes[0].drain(t.Context(), true)))
	close(g.open)
	for range 2 {
		if got := receive(t, results); got != "through "+g.name {
			t.Errorf("a call ended with %q", got)
		}
	}
}

func TestDrainingEndsIdleStreamsAndLetsCallsFinish(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	listener := f.dial(t, "http", modern, "")
	listening := listener.request("subscriptions/listen", obj{"notifications": obj{"toolsListChanged": true}})
	listener.next(t)
	idle := []inbox{f.dial(t, "http", legacy, "").resume("").inbox}
	var busy []*client
	var questions []message
	for _, transport := range transports {
		if transport != "http" {
			idle = append(idle, f.dial(t, transport, legacy, "").inbox)
		}
		c := f.dial(t, transport, legacy, "")
		c.request("tools/call", tool("summarize", obj{"text": "long"}))
		busy, questions = append(busy, c), append(questions, c.next(t))
	}

	drained := f.nodes[0].drain(t.Context(), false)
	listener.await(listening).want(t, "result.resultType", "complete")
	for _, stream := range idle {
		stream.rest(t)
	}
	fetch(t, http.MethodGet, f.url()+"/sse", "").wantStatus(t, http.StatusServiceUnavailable)
	for i, c := range busy {
		c.send(obj{"id": questions[i].ID, "result": answer(questions[i])})
		c.await(c.lastID).wantText(t, "in short")
	}
	if err := receive(t, drained); err != nil {
		t.Error(err)
	}
}

func TestCallsThatOutlastTheDrainAreToldSo(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	var clients []*client
	for _, transport := range transports {
		c, g := f.dial(t, transport, modern, ""), f.newGate()
		c.request("tools/call", g.quietCall())
		receive(t, g.entered)
		clients = append(clients, c)
	}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if err := receive(t, f.nodes[0].drain(over, false)); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown returned %v", err)
	}
	for _, c := range clients {
		// Over HTTP, a call that was stored in time is given a requestState to come back with.
		if m := c.await(c.lastID); c != clients[0] || m.get("result.requestState") == "" {
			m.wantError(t, mcp.CodeOutcomeUnknown, "shut down")
		}
	}
}

func TestAKeyedCallThatOutlastsTheDrainIsToldToComeBack(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	c, g := f.dial(t, transports[1], modern, ""), f.newGate()
	c.request("tools/call", with(g.quietCall(), "_meta", obj{"callstead/idempotencyKey": "k"}))
	receive(t, g.entered)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if err := receive(t, f.nodes[0].drain(over, false)); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown returned %v", err)
	}
	c.await(c.lastID).wantError(t, mcp.CodeUnavailable, "connect again")
}

func TestAConnectionThatTheServerClosesDoesNotCancelItsCall(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	conn, closeConn := context.WithCancelCause(t.Context())
	web := httptest.NewUnstartedServer(f.nodes[0].Handler())
	web.Config.BaseContext = func(net.Listener) context.Context { return conn }
	web.Start()
	defer web.Close()
	c, g := (&fleet{nodes: []node{{url: web.URL}}}).dial(t, "http", modern, ""), f.newGate()
	c.post(c.text(1, "tools/call", g.call())).until(t, "params.progress")
	closeConn(net.ErrClosed)
	wantCause(t, g, "no handle") // with one, it would go on
}

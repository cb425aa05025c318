package transport_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/callstead/callstead/mcp"
)

const (
	modern = "2026-07-28"
	legacy = "2025-11-25"
	// patience only bounds how long a broken test hangs.
	patience = 30 * time.Second
)

type obj = map[string]any

var (
	asking  = obj{"elicitation": obj{"form": obj{}, "url": obj{}}, "sampling": obj{}}
	polling = obj{"elicitation": obj{}, "extensions": obj{"io.modelcontextprotocol/tasks": obj{}}}
)

// A message is what a server sent, read with no help from the code under test.
type message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *mcp.Error

	raw     string
	eventID string
}

func parse(data string) message {
	m := message{raw: data}
	_ = json.Unmarshal([]byte(data), &m) // a batch or a priming event stays raw
	return m
}

// get returns the value at a dotted path: a string's text, or else its JSON, or "" if there is none.
func (m message) get(path string) string {
	value := json.RawMessage(m.raw)
	for name := range strings.SplitSeq(path, ".") {
		var members map[string]json.RawMessage
		var elements []json.RawMessage
		if i, err := strconv.Atoi(name); err == nil && json.Unmarshal(value, &elements) == nil && i < len(elements) {
			value = elements[i]
		} else if json.Unmarshal(value, &members) == nil {
			value = members[strings.ReplaceAll(name, "~", ".")]
		} else {
			return ""
		}
	}
	var text string
	if json.Unmarshal(value, &text) == nil && string(value) != "null" {
		return text
	}
	return string(value)
}

func (m message) want(t testing.TB, path, want string) message {
	t.Helper()
	if got := m.get(path); got != want {
		t.Fatalf("%s is %.200q, want %.200q, in %.600s", path, got, want, m.raw)
	}
	return m
}

func (m message) wantText(t testing.TB, want string) {
	t.Helper()
	m.want(t, "result.content.0.text", want)
}

func (m message) wantError(t testing.TB, code int, mention string) {
	t.Helper()
	if m.Error == nil || m.Error.Code != code || !strings.Contains(m.Error.Message, mention) {
		t.Fatalf("got %.600s, want error %d that mentions %q", m.raw, code, mention)
	}
}

// An inbox receives a stream's messages, and is closed with it.
type inbox chan message

func (in inbox) next(t testing.TB) message {
	t.Helper()
	m, open := in.receive(t)
	if !open {
		t.Fatal("the stream ended")
	}
	return m
}

func (in inbox) receive(t testing.TB) (message, bool) {
	t.Helper()
	select {
	case m, open := <-in:
		return m, open
	case <-time.After(patience):
		t.Fatal("no message came")
		panic("unreachable")
	}
}

// until skips to the first message that has something at path.
func (in inbox) until(t testing.TB, path string) message {
	t.Helper()
	for {
		if m := in.next(t); m.get(path) != "" {
			return m
		}
	}
}

// rest waits for the stream to end.
func (in inbox) rest(t testing.TB) (all []message) {
	t.Helper()
	for m, open := in.receive(t); open; m, open = in.receive(t) {
		all = append(all, m)
	}
	return all
}

func readLines(r io.Reader, each func(string)) {
	lines := bufio.NewScanner(r)
	for lines.Buffer(nil, 64<<20); lines.Scan(); {
		each(lines.Text())
	}
}

// A reply is an HTTP response, whose messages come as JSON or as events.
type reply struct {
	inbox
	status int
	header http.Header
	hangUp func()
}

func (r reply) wantStatus(t testing.TB, want int) reply {
	t.Helper()
	if r.status != want {
		t.Fatalf("got status %d, want %d: %s", r.status, want, r.next(t).raw)
	}
	return r
}

// fetch takes headers as names and values in turn. An empty value removes the header.
func fetch(t testing.TB, method, url, body string, headers ...string) reply {
	t.Helper()
	r, err := tryFetch(t.Context(), method, url, body, headers...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func tryFetch(ctx context.Context, method, url, body string, headers ...string) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	headers = append([]string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			req.Header.Del(headers[i])
		}
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req) //nolint:bodyclose // by the goroutine that reads it
	if err != nil {
		return reply{}, err
	}
	r := reply{make(inbox, 1<<12), resp.StatusCode, resp.Header, func() { resp.Body.Close() }}
	go func() {
		defer close(r.inbox)
		defer resp.Body.Close()
		if resp.Header.Get("Content-Type") != "text/event-stream" {
			if body, _ := io.ReadAll(resp.Body); len(body) > 0 {
				r.inbox <- parse(string(body))
			}
			return
		}
		var id string
		readLines(resp.Body, func(line string) {
			switch field, value, _ := strings.Cut(line, ": "); field {
			case "id":
				id = value
			case "data":
				m := parse(value)
				m.eventID, id = id, ""
				r.inbox <- m
			}
		})
	}()
	return r, nil
}

// A client speaks one version over one transport. Over HTTP, each of its requests goes to the next node.
type client struct {
	inbox
	t        testing.TB
	fleet    *fleet
	version  string
	token    string
	declares obj
	session  string

	write  func(text string)
	hangUp func()
	lastID int
	// heard holds the notifications that await has passed over.
	heard []message
}

var transports = []string{"http", "websocket", "sse", "stdio", "memory"}

// everyWay runs a test in both eras on every transport.
func everyWay(t *testing.T, test func(t *testing.T, transport, version string)) {
	for _, transport := range transports {
		for _, version := range []string{legacy, modern} {
			t.Run(transport+"/"+version, func(t *testing.T) { test(t, transport, version) })
		}
	}
}

func (f *fleet) dial(t testing.TB, transport, version, token string) *client {
	t.Helper()
	c := f.connect(t, transport, token)
	if c.version = version; version != modern {
		c.initialize().want(t, "result.protocolVersion", version)
		c.send(obj{"method": "notifications/initialized"})
	}
	return c
}

func (c *client) initialize() message {
	params := obj{"protocolVersion": c.version, "capabilities": c.declares, "clientInfo": obj{"name": "test", "version": "1"}}
	return c.do("initialize", params)
}

func (f *fleet) connect(t testing.TB, transport, token string) *client {
	t.Helper()
	c := &client{inbox: make(inbox, 1<<12), t: t, fleet: f, token: token, declares: asking, hangUp: func() {}}
	switch transport {
	case "http":
		c.write = c.postInBackground
	case "websocket":
		c.openWebSocket()
	case "sse":
		stream := fetch(t, http.MethodGet, f.nodes[0].url+"/sse", "", c.headers()...).wantStatus(t, http.StatusOK)
		c.session, c.inbox, c.hangUp = stream.next(t).raw, stream.inbox, stream.hangUp
		c.write = func(text string) {
			fetch(t, http.MethodPost, f.url()+c.session, text, "Authorization", bearer(token)).wantStatus(t, http.StatusAccepted)
		}
	case "stdio":
		stdin, toServer := io.Pipe()
		fromServer, stdout := io.Pipe()
		go func() { stdout.CloseWithError(f.nodes[0].Transports().ServeStream(t.Context(), stdin, stdout)) }()
		c.useLines(fromServer, toServer)
	case "memory":
		pipe := f.nodes[0].Transports().Pipe(identities[token])
		c.useLines(pipe, pipe)
	}
	t.Cleanup(c.hangUp)
	return c
}

func (c *client) useLines(r io.Reader, w io.WriteCloser) {
	c.write = func(text string) { must(io.WriteString(w, text+"\n")) }
	c.hangUp = func() { w.Close() }
	go func() {
		defer close(c.inbox)
		readLines(r, func(line string) { c.inbox <- parse(line) })
	}()
}

func (c *client) openWebSocket() {
	dialer := websocket.Dialer{Subprotocols: []string{"mcp"}}
	conn, resp, err := dialer.Dial("ws"+strings.TrimPrefix(c.fleet.nodes[0].url, "http")+"/ws", http.Header{"Authorization": {bearer(c.token)}})
	if err != nil || conn.Subprotocol() != "mcp" {
		c.t.Fatalf("no WebSocket with the subprotocol mcp: %v", err)
	}
	resp.Body.Close()
	conn.SetPingHandler(func(string) error { return nil })
	c.write = func(text string) { must(0, conn.WriteMessage(websocket.TextMessage, []byte(text))) }
	c.hangUp = func() { conn.Close() }
	go func() {
		defer close(c.inbox)
		for _, data, err := conn.ReadMessage(); err == nil; _, data, err = conn.ReadMessage() {
			c.inbox <- parse(string(data))
		}
	}()
}

func bearer(token string) string {
	if token == "" {
		return ""
	}
	return "Bearer " + token
}

func (c *client) headers(more ...string) []string {
	return append([]string{"Authorization", bearer(c.token), "Mcp-Session-Id", c.session}, more...)
}

func (c *client) headersFor(text string, more ...string) []string {
	if m := parse(text); c.version == modern {
		name := m.get("params.name") + m.get("params.uri") + m.get("params.taskId")
		more = append([]string{"MCP-Protocol-Version", modern, "Mcp-Method", m.Method, "Mcp-Name", name}, more...)
	}
	return c.headers(more...)
}

// post sends one message, and leaves its response out of the client's inbox.
func (c *client) post(text string, headers ...string) reply {
	c.t.Helper()
	return fetch(c.t, http.MethodPost, c.fleet.url()+"/mcp", text, c.headersFor(text, headers...)...)
}

func (c *client) postInBackground(text string) {
	url, headers := c.fleet.url()+"/mcp", c.headersFor(text)
	go func() {
		r, err := tryFetch(c.t.Context(), http.MethodPost, url, text, headers...)
		if err != nil {
			return // the test is over, or will fail for want of the response
		}
		if id := r.header.Get("Mcp-Session-Id"); id != "" {
			c.session = id
		}
		for m := range r.inbox {
			if m.raw != "" {
				c.inbox <- m
			}
		}
	}()
}

func encode(m obj) string {
	m["jsonrpc"] = "2.0"
	return string(bytes.TrimSpace(must(json.Marshal(m))))
}

func (c *client) send(m obj) { c.write(encode(m)) }

// text returns a request, with the _meta that the client's era needs.
func (c *client) text(id any, method string, params obj) string {
	all := obj{}
	if maps.Copy(all, params); c.version == modern {
		meta := obj{"io.modelcontextprotocol/protocolVersion": modern, "io.modelcontextprotocol/clientCapabilities": c.declares}
		own, _ := params["_meta"].(obj)
		maps.Copy(meta, own)
		all["_meta"] = meta
	}
	return encode(obj{"id": id, "method": method, "params": all})
}

func (c *client) request(method string, params obj) int {
	c.lastID++
	c.write(c.text(c.lastID, method, params))
	return c.lastID
}

// await returns the next response, which must be to id. It answers legacy questions on the way.
func (c *client) await(id int) message {
	c.t.Helper()
	for {
		switch m := c.next(c.t); {
		case m.Method == "":
			return m.want(c.t, "id", strconv.Itoa(id))
		case m.ID == nil:
			c.heard = append(c.heard, m)
		default:
			c.send(obj{"id": m.ID, "result": answer(m)})
		}
	}
}

func (c *client) do(method string, params obj) message {
	c.t.Helper()
	return c.await(c.request(method, params))
}

// call runs a tool to its end, through as many rounds as it takes.
func (c *client) call(params obj) message {
	c.t.Helper()
	m := c.do("tools/call", params)
	for m.get("result.resultType") == "input_required" {
		m = c.do("tools/call", nextRound(params, m))
	}
	return m
}

func tool(name string, args obj) obj { return obj{"name": name, "arguments": args} }

func with(params obj, name string, value any) obj {
	params = maps.Clone(params)
	params[name] = value
	return params
}

func nextRound(params obj, last message) obj {
	return with(with(params, "requestState", last.get("result.requestState")), "inputResponses", answers(last.get("result.inputRequests")))
}

func answers(inputRequests string) obj {
	var questions map[string]json.RawMessage
	_ = json.Unmarshal([]byte(inputRequests), &questions) // there may be none
	all := obj{}
	for key, question := range questions {
		all[key] = answer(parse(string(question)))
	}
	return all
}

func answer(question message) obj {
	switch {
	case question.Method == "sampling/createMessage":
		return obj{"role": "assistant", "model": "test", "content": obj{"type": "text", "text": "in short"}}
	case question.get("params.mode") == "url":
		return obj{"action": "accept"}
	case question.get("params.requestedSchema.properties.quantity") != "":
		return obj{"action": "accept", "content": obj{"quantity": 2}}
	}
	return obj{"action": "accept", "content": obj{"confirm": true}}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

package transport_test

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/mcp"
	"github.com/callstead/callstead/transport"
)

// identified lists the transports on which a client has an identity.
var identified = []string{"http", "websocket", "sse", "memory"}

func TestHandlesServeOnlyTheirCaller(t *testing.T) {
	f := newFleet(t, 2, transport.Config{Authenticate: authenticate})
	for _, transport := range identified {
		t.Run(transport+"/modern", func(t *testing.T) {
			ann, other := f.dial(t, transport, modern, "ann"), f.dial(t, transport, modern, "other-ann")
			again, order := f.dial(t, transport, modern, "ann-again"), tool("order", obj{"id": "tea"})
			next := nextRound(order, ann.do("tools/call", order))
			other.do("tools/call", next).wantError(t, mcp.CodeInvalidParams, "requestState")
			again.do("tools/call", next).want(t, "result.resultType", "input_required")

			keyed := with(tool("whoami", nil), "_meta", obj{"callstead/idempotencyKey": transport})
			ann.call(keyed).want(t, "result.structuredContent.tenant", "acme")
			other.call(keyed).want(t, "result.structuredContent.tenant", "other")

			task := ann.startTask(order)
			other.declares = polling
			for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
				other.do(method, task).want(t, "error", other.do(method, obj{"taskId": "unknown"}).get("error"))
			}
			other.request("subscriptions/listen", obj{"notifications": obj{"taskIds": []any{task["taskId"]}}})
			other.next(t).want(t, "params.notifications.taskIds", "[]")
			ann.pollUntil(task, "completed")
		})
		t.Run(transport+"/legacy", func(t *testing.T) {
			ann, other := f.dial(t, transport, legacy, "ann"), f.dial(t, transport, legacy, "other-ann")
			id := ann.request("tools/call", tool("order", obj{"id": "tea"}))
			question := ann.next(t)
			theft := encode(obj{"id": question.ID, "result": obj{"action": "decline"}})
			cancel := encode(obj{"method": "notifications/cancelled", "params": obj{"requestId": id}})
			switch transport {
			case "http":
				other.post(theft).wantStatus(t, http.StatusBadRequest)
				other.post(cancel).wantStatus(t, http.StatusAccepted)
				other.resume(question.eventID).wantStatus(t, http.StatusBadRequest)
				for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
					fetch(t, method, f.url()+"/mcp", cancel, other.headers("Mcp-Session-Id", ann.session)...).wantStatus(t, http.StatusNotFound)
				}
			case "sse":
				fetch(t, http.MethodPost, f.url()+ann.session, theft, other.headers()...).wantStatus(t, http.StatusNotFound)
				fallthrough
			default:
				other.write(theft)
				other.write(cancel)
				other.call(tool("echo", obj{"text": "after"})).wantText(t, "after")
			}
			ann.send(obj{"id": question.ID, "result": answer(question)})
			ann.await(id).wantText(t, "ordered 2 of tea")
		})
	}
}

func TestTheCredentialDecidesScopesAndHiddenContext(t *testing.T) {
	f := newFleet(t, 1, transport.Config{Authenticate: authenticate})
	supplying := with(tool("whoami", nil), "_meta", obj{"callstead/context": obj{"user": "bob", "tenant": "other", "plan": "gold"}})
	for _, transport := range identified {
		ann := f.dial(t, transport, modern, "ann")
		ann.call(supplying).wantError(t, mcp.CodeForbidden, `"context"`)
		ann.call(tool("whoami", nil)).want(t, "result.structuredContent.context", `{"subject":"ann","tenant":"acme"}`)
		f.dial(t, transport, legacy, "host").call(supplying).
			want(t, "result.structuredContent.context", `{"plan":"free","subject":"host","tenant":"acme","user":"bob"}`)

		ann.call(tool("secret", nil)).wantError(t, mcp.CodeInvalidParams, "unknown tool")
		if list := ann.do("tools/list", nil).want(t, "result.cacheScope", "private"); strings.Contains(list.raw, `"secret"`) {
			t.Errorf("over %s, a caller sees a tool whose scope it lacks", transport)
		}
		f.dial(t, transport, modern, "ann-again").call(tool("secret", nil)).wantText(t, "ran")
	}
	zap := with(tool("whoami", nil), "_meta", obj{"zap_context": obj{"user": "bob", "__zap_context_type__": "T", "__zap_context_version__": 1}})
	f.dial(t, "stdio", modern, "").call(zap).want(t, "result.structuredContent.context", `{"user":"bob"}`)

	c := f.dial(t, "http", modern, "ann")
	c.post(c.text(1, "tools/call", tool("request", nil)), "X-CUSTOM", "yes").next(t).
		want(t, "result.structuredContent.custom", "yes").want(t, "result.structuredContent.authorization", "Bearer ann")
}

func TestAClientWithoutACredentialLearnsWhereToGetOne(t *testing.T) {
	f := newFleet(t, 1, transport.Config{Authenticate: authenticate, AuthorizationServers: []string{"https://issuer.example"}})
	for _, path := range []string{"/mcp", "/ws", "/sse"} {
		metadata := f.url() + "/.well-known/oauth-protected-resource" + path
		challenge := fetch(t, http.MethodGet, f.url()+path, "").wantStatus(t, http.StatusUnauthorized).header.Get("WWW-Authenticate")
		if !strings.HasSuffix(challenge, `resource_metadata="`+metadata+`"`) {
			t.Errorf("%s challenged with %s", path, challenge)
		}
		fetch(t, http.MethodGet, metadata, "").next(t).want(t, "resource", f.url()+path).want(t, "authorization_servers.0", "https://issuer.example")
		if r := fetch(t, http.MethodGet, f.url()+path, "", "Authorization", "Bearer outage"); r.status != http.StatusServiceUnavailable || r.header.Get("Retry-After") != "1" {
			t.Errorf("while the issuer is down, %s gave %d with %v", path, r.status, r.header)
		}
	}
}

func TestStreamsEndWhenTheirCredentialExpires(t *testing.T) {
	f := newFleet(t, 1, transport.Config{Authenticate: authenticate})
	f.connect(t, "websocket", "brief").rest(t)
	f.connect(t, "sse", "brief").rest(t)
	f.dial(t, "http", legacy, "brief").resume("").rest(t)
	c := f.dial(t, "http", modern, "brief")
	c.do("subscriptions/listen", obj{"notifications": obj{}}).want(t, "result.resultType", "complete")
}

func TestOnlyKnownHostsAndOriginsAreServed(t *testing.T) {
	f := newFleet(t, 1, transport.Config{
		PublicURL: "https://mcp.example/tools/", AllowedHosts: []string{"*.Internal", "lb:8080"}, AllowedOrigins: []string{"https://App.example:443/"},
	})
	ping := encode(obj{"id": 1, "method": "ping"})
	for header, allowed := range map[[2]string]bool{
		{"Host", "localhost:1"}: true, {"Host", "[::1]"}: true, {"Host", "MCP.example"}: true, {"Host", "a.internal:80"}: true, {"Host", "lb:8080"}: true,
		{"Host", "evil.example"}: false, {"Host", "localhost.evil.example"}: false, {"Host", "notinternal"}: false, {"Host", "lb:1"}: false,
		{"Origin", f.url()}: true, {"Origin", "https://app.example"}: true, {"Origin", "https://mcp.example"}: true,
		{"Origin", "http://app.example"}: false, {"Origin", "http://localhost.evil.example"}: false, {"Origin", "null"}: false,
	} {
		for _, path := range []string{"/mcp", "/ws", "/sse"} {
			if r := fetch(t, http.MethodPost, f.url()+path, ping, header[:]...); (r.status != http.StatusForbidden) != allowed {
				t.Errorf("%s with %v got %d", path, header, r.status)
			}
		}
	}

	// A page on another port of this machine passes only where the server is local too, and gets no CORS.
	local := []string{"Origin", "http://localhost:1"}
	if h := fetch(t, http.MethodPost, f.url()+"/mcp", ping, local...).wantStatus(t, http.StatusOK).header; h.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("a local page got %v", h)
	}
	fetch(t, http.MethodOptions, f.url()+"/mcp", "", local...).wantStatus(t, http.StatusForbidden)
	fetch(t, http.MethodPost, f.url()+"/mcp", ping, append(local, "Host", "mcp.example")...).wantStatus(t, http.StatusForbidden)

	preflight := fetch(t, http.MethodOptions, f.url()+"/mcp", "", "Origin", "https://app.example", "Access-Control-Request-Headers", "mcp-param-region")
	if h := preflight.wantStatus(t, http.StatusNoContent).header; h.Get("Access-Control-Allow-Origin") != "https://app.example" || h.Get("Access-Control-Allow-Headers") != "mcp-param-region" {
		t.Errorf("the preflight got %v", h)
	}
	// One proxy strips the prefix, and another leaves it.
	for _, path := range []string{"/sse", "/tools/sse"} {
		if endpoint := fetch(t, http.MethodGet, f.url()+path, "").next(t).raw; !strings.HasPrefix(endpoint, "/tools/sse?") {
			t.Errorf("%s named the endpoint %s", path, endpoint)
		}
	}
}

func TestABrowserComesBackOnceToAnyNode(t *testing.T) {
	f := newFleet(t, 2, transport.Config{Authenticate: authenticate, CheckBrowser: func(r *http.Request, asked call.Caller) error {
		if r.Header.Get("Cookie") != asked.Subject {
			return errors.New("someone else")
		}
		return nil
	}})
	for _, version := range []string{legacy, modern} {
		c := f.dial(t, "http", version, "ann")
		id := c.request("tools/call", tool("signin", nil))
		asked := c.next(t)
		question := asked
		if version == modern {
			for key := range answers(asked.get("result.inputRequests")) {
				question = parse(asked.get("result.inputRequests." + key))
			}
			id = c.request("tools/call", nextRound(tool("signin", nil), asked))
		} else {
			c.post(encode(obj{"id": question.ID, "result": answer(question)})).wantStatus(t, http.StatusAccepted)
		}
		page := must(url.Parse(question.get("params.url"))).RequestURI()
		fetch(t, http.MethodGet, f.url()+page, "", "Cookie", "bob").wantStatus(t, http.StatusForbidden)
		fetch(t, http.MethodGet, f.url()+page+"x", "", "Cookie", "ann").wantStatus(t, http.StatusNotFound)
		fetch(t, http.MethodHead, f.url()+page, "", "Cookie", "ann").wantStatus(t, http.StatusMethodNotAllowed)
		fetch(t, http.MethodGet, f.url()+page, "", "Cookie", "ann").wantStatus(t, http.StatusOK)
		fetch(t, http.MethodGet, f.url()+page, "", "Cookie", "ann").wantStatus(t, http.StatusNotFound)
		if version == legacy {
			c.next(t).want(t, "method", "notifications/elicitation/complete").want(t, "params.elicitationId", question.get("params.elicitationId"))
		}
		c.await(id).wantText(t, "signed in with code demo")
	}
}

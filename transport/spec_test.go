package transport_test

import (
	"net/http"
	"testing"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/mcp"
	"github.com/callstead/callstead/transport"
)

// These are rules of the specification that its conformance suite does not test.

func TestASubscriptionThatTheServerEndsOnASocketIsAnsweredAndCancelled(t *testing.T) {
	c := newFleet(t, 1, transport.Config{}).dial(t, "stdio", modern, "")
	c.request("subscriptions/listen", obj{"notifications": obj{}})
	c.next(t)
	c.fleet.nodes[0].drain(t.Context(), false)
	c.next(t).want(t, "id", "1").want(t, "result.resultType", "complete")
	c.next(t).want(t, "method", "notifications/cancelled").want(t, "params.requestId", "1").
		want(t, "params._meta.io~modelcontextprotocol/subscriptionId", "1")
}

func TestNothingFollowsACancellationOnASocket(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	for range 5 {
		c, g := f.dial(t, "stdio", modern, ""), f.newGate()
		id := c.request("tools/call", g.call())
		c.until(t, "params.progress")
		c.send(obj{"method": "notifications/cancelled", "params": obj{"requestId": id}})
		c.do("tools/list", nil) // a socket reads in order, so by now it has the cancellation
		close(g.open)
		c.hangUp()
		if rest := c.rest(t); len(rest) > 0 {
			t.Fatalf("the cancelled request got %s", rest[0].raw)
		}
	}
}

// A gateway believes Mcp-Name whenever the version header is a modern one.
func TestASessionIsNoWayRoundTheHeadersOfAModernRequest(t *testing.T) {
	c := newFleet(t, 1, transport.Config{}).dial(t, "http", "2025-03-26", "")
	whoami := c.text(1, "tools/call", tool("whoami", nil))
	headers := []string{"Mcp-Protocol-Version", modern, "Mcp-Method", "tools/call", "Mcp-Name", "echo"}
	c.post(whoami, headers...).wantStatus(t, http.StatusBadRequest).next(t).wantError(t, mcp.CodeHeaderMismatch, "Mcp-Protocol-Version")
	c.post("["+whoami+"]", headers...).next(t).want(t, "0.error.code", "-32020")
}

func TestAnOpenQuestionIsShownOnlyToARequestThatDeclaresItsCapability(t *testing.T) {
	c := newFleet(t, 1, transport.Config{}).dial(t, "http", modern, "")
	order := tool("order", obj{"id": "tea"})
	first := c.do("tools/call", order)

	c.declares = obj{}
	again := c.text(2, "tools/call", with(order, "requestState", first.get("result.requestState")))
	c.post(again).until(t, "id").want(t, "error.data.requiredCapabilities", `{"elicitation":{"form":{}}}`)

	c.declares = asking
	c.do("tools/call", nextRound(order, c.do("tools/call", nextRound(order, first)))).wantText(t, "ordered 2 of tea")
}

func TestAModernClientGetsNoCodeThatItsVersionReserves(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	const urlRequired = -32042 // as a bridged server of 2025-11-25 may send it
	call.AddTool(f.nodes[0].registry, call.Tool{Name: "old"}, func(*call.Context, struct{}) (string, error) {
		return "", mcp.Errorf(urlRequired, "sign in first")
	})
	f.dial(t, "http", legacy, "").call(tool("old", nil)).wantError(t, urlRequired, "sign in first")
	f.dial(t, "http", modern, "").call(tool("old", nil)).wantError(t, mcp.CodeInternalError, "sign in first")
}

func TestAnUnknownLogLevelFailsAnyModernRequest(t *testing.T) {
	c := newFleet(t, 1, transport.Config{}).dial(t, "http", modern, "")
	c.do("tools/list", obj{"_meta": obj{"io.modelcontextprotocol/logLevel": "loud"}}).wantError(t, mcp.CodeInvalidParams, "loud")
}

func TestALegacyClientThatJoinsACallIsNotAskedWhatItCannotAnswer(t *testing.T) {
	f := newFleet(t, 1, transport.Config{})
	keyed := with(tool("order", obj{"id": "tea"}), "_meta", obj{"callstead/idempotencyKey": "k"})
	f.dial(t, "http", modern, "").do("tools/call", keyed)
	old := f.dial(t, "http", "2025-03-26", "")
	old.request("tools/call", keyed)
	old.next(t).want(t, "result.isError", "true")
}

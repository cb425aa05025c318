package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	host "github.com/callstead/callstead/client"
	"github.com/callstead/callstead/internal/protocol/jsonrpc"
	"github.com/callstead/callstead/internal/test/testbed"
)

const pendingCall = "result._meta.callstead/pending.call"

func waitFor(handle string) obj {
	return obj{"name": "callstead_wait", "arguments": obj{"call": handle}}
}

// follow calls a tool as a model would: it waits again for as long as it is told to.
func (c client) follow(params obj) (m message) {
	c.t.Helper()
	for m = c.call(params); m.get(pendingCall) != ""; {
		m = c.call(waitFor(m.get(pendingCall)))
	}
	return m
}

// untilProgress starts a detached call, and returns its handle once a pending reply has its progress.
func (c client) untilProgress(params obj) (handle string) {
	c.t.Helper()
	for m := c.call(params); ; m = c.call(waitFor(handle)) {
		handle = m.has("result.content.0.text", "callstead_wait").get(pendingCall)
		if strings.Contains(m.get("result.content.0.text"), "Latest progress: 1/2") {
			return handle
		}
	}
}

// confirmAt answers a confirmation on its page.
func (s *site) confirmAt(link string) {
	s.t.Helper()
	page, err := web.PostForm(link, url.Values{"confirm": {"true"}})
	s.Must(err)
	defer page.Body.Close()
	if page.StatusCode != http.StatusOK {
		s.t.Fatalf("the form page gave %s", page.Status)
	}
}

func TestARepeatJoinsADetachedCallWhoseNodeWasKilled(t *testing.T) {
	bothEras(t, func(t *testing.T, era string) {
		s := newNATSSite(t)
		a, b := s.pair("--detach", "job", "--reply-within", "300ms")
		handle := s.client(era, a).untilProgress(tool("job", "j"))
		s.Must(a.Kill())

		other := map[string]string{legacy: modern, modern: legacy}[era]
		c := s.client(other, b)
		c.start(tool("job", "j")).persist().last.want(pendingCall, handle)
		s.release("j")
		c.follow(waitFor(handle)).wantText("done")
		s.WaitSteps("j", "begin", "first", "begin", "last")
	})
}

func TestADetachedResultThatNobodyFetchedOutlastsARestart(t *testing.T) {
	s := newSite(t)
	n := s.node("--detach", "*", "--reply-within", "100ms")
	c := s.client(modern, n)
	c.untilProgress(tool("job", "j"))
	s.release("j")
	s.WaitSteps("j", "begin", "first", "last")
	s.Eventually(func() error {
		open, err := n.admin.Calls(t.Context(), url.Values{"state": {"open"}})
		if err == nil && len(open.Calls) > 0 {
			err = errors.New("the call is still open")
		}
		return err
	})
	s.Must(n.Kill())
	s.Must(n.Restart(t.Context()))

	c.follow(tool("job", "j")).wantText("done")
	s.WaitSteps("j", "begin", "first", "last")
	c.follow(tool("job", "j")).wantText("done")
	s.WaitSteps("j", "begin", "first", "last", "begin", "first", "last")
}

func TestAWorkersDetachedCallOutlivesItsWorkerAndCanBeCancelled(t *testing.T) {
	s := newNATSSite(t)
	n := s.node(bare, "--reply-within", "100ms")
	first := s.worker([]*node{n}, "--demo", "--detach", "job")
	c := s.client(legacy, n)
	job := c.untilProgress(tool("job", "j"))
	deploy := c.untilProgress(obj{"name": "deploy", "arguments": obj{"id": "d", "seconds": 3600}})
	s.Must(first.Kill())
	s.worker([]*node{n}, "--demo", "--detach", "job")

	s.release("j")
	c.follow(waitFor(job)).wantText("done")
	s.WaitSteps("j", "begin", "first", "begin", "last")
	c.follow(obj{"name": "callstead_cancel", "arguments": obj{"call": deploy}}).has("result.content.0.text", "cancelled")
	s.WaitSteps("d", "build", "rollback")
}

func TestABridgedToolIsDetachedByFlagAndAsksByLink(t *testing.T) {
	s := newSite(t)
	n := s.node(bare, "--detach", "guard", "--data", t.TempDir(), "--", "env", envShop+"=1", s.Ledger.Env(), program, "serve", "--stdio")
	session := s.limited(streamable(n.URL))
	handle, link := s.pending(session, "guard", obj{"id": "g"})
	if again, _ := s.pending(session, "guard", obj{"id": "g"}); again != handle {
		t.Fatalf("the repeat began the call %s beside %s", again, handle)
	}
	s.confirmAt(link)
	s.wantWaitToGive(session, handle, "version 1")
}

func TestADetachedCallOutlivesItsStdioServerIfThatHasADataFolder(t *testing.T) {
	for name, stop := range map[string]func(*exec.Cmd, *mcp.ClientSession) error{
		"closed":  func(_ *exec.Cmd, session *mcp.ClientSession) error { return session.Close() },
		"closing": func(_ *exec.Cmd, session *mcp.ClientSession) error { go session.Close(); return nil },
		"killed":  func(server *exec.Cmd, _ *mcp.ClientSession) error { return server.Process.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			s, data, deploy := newSite(t), t.TempDir(), obj{"id": "d", "ask": true}
			connect := func() (*exec.Cmd, *mcp.ClientSession) {
				server := s.command("serve", "--demo", "--stdio", "--data", data)
				return server, s.limited(&mcp.CommandTransport{Command: server, TerminateDuration: testbed.Patience})
			}
			server, session := connect()
			handle, _ := s.pending(session, "deploy", deploy)
			s.Must(stop(server, session))

			_, session = connect()
			again, link := s.pending(session, "deploy", deploy)
			if again != handle {
				t.Fatalf("the repeat began the call %s beside %s", again, handle)
			}
			s.confirmAt(link)
			s.wantWaitToGive(session, handle, "deployed d")
			s.WaitSteps("d", "build", "release")
		})
	}
}

func TestAStdioServerSaysWhenDetachedCallsWillEndWithIt(t *testing.T) {
	s := newSite(t)
	for line, warns := range map[string]bool{"--demo": true, "--detach job": true, "": false, "--demo --data DIR": false} {
		args := append([]string{"serve", "--stdio"}, strings.Fields(line)...)
		if strings.HasSuffix(line, "DIR") {
			args[len(args)-1] = t.TempDir()
		}
		log, err := s.command(args...).CombinedOutput()
		if err != nil || strings.Contains(string(log), "add --data") != warns {
			t.Errorf("serve --stdio %s: %v, with the log:\n%s", line, err, log)
		}
	}
}

func TestAWaitWhileTheStoreIsAwayIsNoFailureOfTheCall(t *testing.T) {
	s := newSite(t)
	options := s.brokerOptions()
	broker := s.broker(options)
	s.nats = broker.ClientURL()
	nodes := s.nodes(2, "--demo", "--reply-within", "50ms")
	handle := s.client(modern, nodes[0]).untilProgress(obj{"name": "deploy", "arguments": obj{"id": "d", "seconds": 3600}})
	stop(broker)
	for _, n := range nodes {
		s.waitGet(n.URL+"/readyz", http.StatusServiceUnavailable, "store")
		if m := s.client(modern, n).call(waitFor(handle)); m.get(pendingCall) != handle {
			t.Errorf("the wait gave %q, want a pending reply", m.get("result.content.0.text"))
		}
	}
	s.broker(options)
	s.ready(nodes...)
	c := s.client(modern, nodes[1])
	c.follow(obj{"name": "callstead_cancel", "arguments": obj{"call": handle}}).has("result.content.0.text", "cancelled")
	s.WaitSteps("d", "build", "rollback")
}

func TestTheCallCommandAndTheClientPackageFollowPendingReplies(t *testing.T) {
	s := newSite(t)
	n := s.node("--demo", "--reply-within", "50ms")
	for _, era := range []string{"legacy", "modern"} {
		command := func(words ...string) *exec.Cmd {
			cmd := exec.CommandContext(t.Context(), program, append([]string{"call", "--url", n.URL + "/mcp", "--no-tasks", "--era", era}, words...)...)
			cmd.Env = s.spec("call").Env
			return cmd
		}
		run := func(want string, words ...string) {
			t.Helper()
			if out, _ := command(words...).CombinedOutput(); !strings.Contains(string(out), want) {
				t.Errorf("%v: want %q in:\n%s", words, want, out)
			}
		}
		run("\ndeployed yes-"+era, "--answer", "confirm=yes", "deploy", "--id", "yes-"+era, "--ask", "--seconds", "0.2")
		s.WaitSteps("yes-"+era, "build", "release")

		slow := s.Start(testbed.Spec{Name: "call", Program: program, Env: s.spec("call").Env, Args: command("deploy", "--id", "slow-"+era, "--seconds", "3600").Args[1:]})
		s.waitLog(slow, "[WAITING]")
		s.waitLog(slow, "built slow-")
		s.NeedSignals()
		s.Must(slow.Terminate())
		s.WaitSteps("slow-"+era, "build", "rollback")

		run("\nnot deployed", "--answer", "dismiss", "deploy", "--id", "no-"+era, "--ask")
	}
	if got, err := host.Call[string](t.Context(), s.limited(streamable(n.URL)), "deploy", obj{"id": "h", "seconds": 0.2}); got != "deployed h" {
		t.Errorf("the client package gave %q, %v", got, err)
	}
}

func TestReleaseNodeHoldsBackDetachedCallsAndLegacyTasksUntilItLeaves(t *testing.T) {
	needRelease(t)
	s := newNATSSite(t)
	old, n := s.node(released), s.node("--detach", "steps")
	s.ready(old, n)
	c := s.client(legacy, n)
	c.initialize().want("result.capabilities.tasks", "")
	c.call(tool("steps", "early")).has("error.message", old.id())
	s.stopNode(old)
	c.start(tool("steps", "late")).persist().last.wantText("stepped")
	c.initialize().has("result.capabilities.tasks", "requests")
	s.WaitSteps("early")
}

// limited connects the official client with no means to show a question.
func (s *site) limited(transport mcp.Transport) *mcp.ClientSession {
	s.t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).
		Connect(s.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: legacy})
	s.Must(err)
	s.t.Cleanup(func() { session.Close() })
	return session
}

// pending calls a tool that is to ask by link.
func (s *site) pending(session *mcp.ClientSession, tool string, args obj) (handle, link string) {
	s.t.Helper()
	result, err := session.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	s.Must(err)
	var pending struct{ Call, URL string }
	s.Must(json.Unmarshal(must(json.Marshal(result.Meta[jsonrpc.MetaPending])), &pending))
	if pending.URL == "" {
		s.t.Fatalf("got no link in %s", must(json.Marshal(result)))
	}
	return pending.Call, pending.URL
}

func (s *site) wantWaitToGive(session *mcp.ClientSession, handle, want string) {
	s.t.Helper()
	if got, err := host.Call[string](s.t.Context(), session, "callstead_wait", obj{"call": handle}); got != want {
		s.t.Fatalf("the wait gave %q, %v", got, err)
	}
}

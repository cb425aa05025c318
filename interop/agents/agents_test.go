package agents

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callstead/callstead/internal/test/testbed"
)

const (
	// Every agent is set to give up on a tool after timeout. A long call takes longer, and a pending reply comes sooner.
	timeout     = 5 * time.Second
	longSeconds = 7
	// patience only bounds how long a broken test hangs.
	patience = 2 * time.Minute
)

// A trial is one agent's run of deploy, on a node of its own.
type trial struct {
	*testing.T
	agent agent
	bed   *testbed.Bed
	model *model
	// answered counts the forms that the user has sent, and shown the questions that the agent has put to them.
	answered atomic.Int32
	shown    int
}

func eachAgent(t *testing.T, test func(*trial)) {
	t.Parallel()
	for _, a := range agents {
		if a.quick || *all {
			t.Run(a.name, func(t *testing.T) {
				t.Parallel()
				r := &trial{T: t, agent: a, bed: testbed.New(t)}
				r.model = &model{show: r.agree, think: func() { time.Sleep(time.Second) }}
				test(r)
			})
		}
	}
}

// agree is the user, who opens a link and ticks the box.
func (r *trial) agree(link string) {
	response, err := http.PostForm(link, url.Values{"confirm": {"true"}})
	if err != nil {
		r.Error(err)
		return
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		r.Errorf("the form page answers %s", response.Status)
	}
	r.answered.Add(1)
}

// retryWhen has the model try again only when the check passes.
func (r *trial) retryWhen(check func() error) {
	pause := r.model.think
	r.model.think = func() {
		if err := testbed.Eventually(r.Context(), check); err != nil {
			r.Error(err)
		}
		pause()
	}
}

func (r *trial) startNode(flags ...string) *testbed.Node {
	return r.bed.Node(os.Getenv(nodeVariable), append(flags, "--demo", "--data", r.TempDir())...)
}

// deploy runs the agent to its end, and meanwhile does what is given. It expects the right result, and each step once.
func (r *trial) deploy(s setting, args object, meanwhile func()) {
	args["id"], r.model.args = "shop", args
	provider := httptest.NewServer(r.model)
	defer provider.Close()
	s.home, s.model, s.timeout = r.TempDir(), provider.URL, timeout

	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var output strings.Builder
	cmd := r.agent.command(ctx, r.T, s)
	cmd.Stdout, cmd.Stderr = &output, &output
	r.bed.Must(cmd.Start())
	if meanwhile != nil {
		meanwhile()
	}
	err := cmd.Wait()
	provider.Close() // so that the model has finished with its fields
	r.Logf("after %d waits and the errors %q, the model read: %s", r.model.waits, r.model.errors, r.model.read)
	if err != nil || !strings.Contains(output.String(), "The server says: deployed shop.") {
		r.Fatalf("the agent ended (%v) after it wrote:\n%s", err, &output)
	}
	r.shown = strings.Count(output.String(), "The user is asked:")
	if steps, err := r.bed.Ledger.Steps("shop"); !slices.Equal(steps, []string{"build", "release"}) {
		r.Errorf("the steps were %v (%v)", steps, err)
	}
}

func at(node *testbed.Node) setting { return setting{url: node.URL + "/mcp"} }

// The call takes many waits, as one of an hour does, since an agent may limit how often its model calls one tool.
func TestACallLongerThanTheAgentsTimeout(t *testing.T) {
	eachAgent(t, func(r *trial) {
		r.deploy(at(r.startNode("--reply-within", "100ms")), object{"seconds": longSeconds}, nil)
		if r.model.waits < 2 || len(r.model.errors) > 0 {
			r.Errorf("the model waited %d times, and read %d errors", r.model.waits, len(r.model.errors))
		}
	})
}

// The model calls again only after the call has ended, so its result must not count as delivered
// to an agent that had stopped waiting. This also shows that the timeout of the test above is real.
func TestTheAgentTimesOutAndTheModelCallsAgain(t *testing.T) {
	eachAgent(t, func(r *trial) {
		console := r.bed.Addr()
		// No server can tell that a silent agent has stopped waiting, so its repeat joins only while the call is open.
		if !r.agent.timesOutSilently {
			r.retryWhen(func() error { return ended("http://" + console) })
		}
		r.deploy(at(r.startNode("--reply-within", "1m", "--admin", console)), object{"seconds": longSeconds}, nil)
		if len(r.model.errors) == 0 {
			r.Error("the agent did not time out")
		}
	})
}

func TestAQuestion(t *testing.T) {
	eachAgent(t, func(r *trial) {
		r.deploy(at(r.startNode("--reply-within", "3s")), object{"ask": true}, nil)
		if byLink := r.answered.Load() > 0; byLink == r.agent.showsQuestions {
			r.Errorf("the user sent %d forms", r.answered.Load())
		}
	})
}

func TestAQuestionOverStdio(t *testing.T) {
	eachAgent(t, func(r *trial) {
		if !r.agent.startsServers {
			r.Skip("this agent is written for HTTP")
		}
		command := []string{os.Getenv(nodeVariable), "--demo", "--stdio", "--admin", "off", "--data", r.TempDir(), "--reply-within", "3s"}
		r.deploy(setting{command: command, ledger: r.bed.Ledger.Env()}, object{"ask": true}, nil)
		if r.answered.Load() == 0 {
			r.Error("the user got no link")
		}
	})
}

// The node dies during the first request, so the model has no handle yet.
func TestTheNodeIsKilledBetweenTwoSteps(t *testing.T) {
	eachAgent(t, func(r *trial) { r.deployThroughAKill(object{"seconds": 4}) })
}

// This is the README's "Try it in your own client", with a shorter wait.
func TestTheNodeIsKilledAfterTheUserHasAgreed(t *testing.T) {
	eachAgent(t, func(r *trial) {
		r.deployThroughAKill(object{"ask": true, "seconds": 4})
		if asked := int(r.answered.Load()) + r.shown; asked != 1 {
			r.Errorf("the user was asked %d times", asked)
		}
	})
}

// deployThroughAKill kills the node while the call sleeps, and starts it again.
func (r *trial) deployThroughAKill(args object) {
	console := r.bed.Addr()
	node := r.startNode("--reply-within", "4s", "--admin", console)
	r.retryWhen(func() error { return getJSON("http://"+console+"/api/calls", &struct{}{}) })
	r.deploy(at(node), args, func() {
		r.bed.Eventually(func() error { return sleeps("http://" + console) })
		r.bed.Must(node.Kill())
		if steps, _ := r.bed.Ledger.Steps("shop"); len(steps) != 1 {
			r.Errorf("the kill came after the steps %v", steps)
		}
		time.Sleep(*outage)
		r.bed.Must(node.Restart(r.Context()))
	})
}

// sleeps returns nil once the journal of a call shows the sleep that follows its first step.
func sleeps(console string) error {
	var list struct{ Calls []struct{ ID string } }
	var timeline struct{ Spans []struct{ Label string } }
	err := getJSON(console+"/api/calls", &list)
	if len(list.Calls) > 0 {
		err = getJSON(console+"/api/calls/"+list.Calls[0].ID, &timeline)
	}
	if !slices.ContainsFunc(timeline.Spans, func(span struct{ Label string }) bool { return strings.Contains(span.Label, "sleep") }) {
		return errors.Join(errors.New("no call sleeps yet"), err)
	}
	return nil
}

// ended returns nil once the node lists a call that has completed.
func ended(console string) error {
	var list struct{ Calls []struct{ State string } }
	err := getJSON(console+"/api/calls", &list)
	if len(list.Calls) == 0 || list.Calls[0].State != "completed" {
		return errors.Join(errors.New("no call has ended yet"), err)
	}
	return nil
}

func getJSON(url string, into any) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}

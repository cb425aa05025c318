package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/callstead/callstead/bench/chaos/check"
	"github.com/callstead/callstead/bench/internal/rig"
	"github.com/callstead/callstead/internal/command/load"
	"github.com/callstead/callstead/internal/test/testbed"
)

// The roles of the processes.
const (
	member = "member" // a node whose embedded NATS holds a replica
	edge   = "edge"   // a node that reaches NATS over links, and so can be cut off
	worker = "worker"
)

const (
	members = 3
	workers = 2
	callers = 4
)

// A process is a member, the edge or a worker.
type process struct {
	*testbed.Process
	role  string
	url   string          // of a node's MCP endpoint
	links []*testbed.Link // its only ways to NATS, unless it is a member
}

// A cluster is three members, an edge node and two workers.
// The first member and the edge run handlers themselves; the other two members
// leave them to the workers, and one tool is only on the workers.
type cluster struct {
	dir       string
	ledger    testbed.Ledger
	processes []*process
	links     []*testbed.Link
	// nodes holds the URL of every node.
	nodes []string
}

const approverToken = "chaos-run-token-of-the-approver"

func token(caller int) string { return fmt.Sprintf("chaos-run-token-of-caller-%d", caller%callers) }

// A setup is what the processes of a cluster are started with.
type setup struct {
	program                string
	nodeFlags, workerFlags []string
	fsync                  bool
}

// journalSize is the limit of a store that is to be filled.
const journalSize = 8 << 20

// detaches reports whether the run has detached calls, which an earlier commit may lack.
func (o options) detaches() bool { return o.commit == "" }

func (o options) setup(program string) setup {
	s := setup{program: program}
	if o.mode != "zombie" {
		s.nodeFlags = []string{"--suspend-after", "100ms"}
	}
	if o.detaches() {
		s.nodeFlags = append(s.nodeFlags, "--detach", check.GeneratedDetached, "--reply-within", "1s")
	}
	if o.mode == "random" {
		// Limits that a fault of a few seconds exceeds.
		s.nodeFlags = append(s.nodeFlags, "--queue-timeout", "500ms", "--worker-restart-timeout", "500ms",
			"--journal-size", fmt.Sprint(journalSize), "--retention", (hangLimit + patience).String(), "--history-size", "16MiB", "--grace", "4s")
		s.workerFlags = []string{"--concurrency", "6", "--orphan-grace", "10s", "--grace", "4s"}
	}
	return s
}

// startCluster starts the cluster in dir. Close it even after an error.
func startCluster(ctx context.Context, dir string, s setup) (*cluster, error) {
	c := &cluster{dir: dir, ledger: testbed.Ledger(dir)}
	addrs, err := testbed.FreeAddrs(2 * members)
	if err != nil {
		return c, err
	}
	nats, routes := addrs[:members], addrs[members:]
	tokens := filepath.Join(dir, "tokens.json")
	if err := writeTokens(tokens); err != nil {
		return c, err
	}

	start := func(role string, n int, args ...string) error {
		p := &process{role: role}
		spec := testbed.Spec{Name: fmt.Sprint(role, n), Program: s.program, Args: args, Env: []string{c.ledger.Env(), "GOGC=400", "CHAOS_APPROVER=" + approverToken}}
		if role == worker {
			spec.Args, spec.Env = append(spec.Args, s.workerFlags...), append(spec.Env, "CHAOS_ROLE=worker", "CALLSTEAD_ADMIN=off")
		} else if n == 0 {
			spec.Env = append(spec.Env, "CHAOS_ROLE=node")
		}
		if role != member {
			urls, err := c.link(p, nats)
			if err != nil {
				return err
			}
			spec.Args = append(spec.Args, "--nats", urls)
		}
		if role == worker {
			p.Process, err = testbed.Start(spec)
			if err != nil {
				return err
			}
		} else {
			spec.Args = slices.Concat(spec.Args, s.nodeFlags, []string{"--tokens", tokens, "--replicas", fmt.Sprint(members)})
			node, err := testbed.StartNode(spec)
			if err != nil {
				return err
			}
			p.Process, p.url = node.Process, node.URL+"/mcp"
			c.nodes = append(c.nodes, p.url)
		}
		c.processes = append(c.processes, p)
		return nil
	}
	for i := range members {
		err := start(member, i, "serve", fmt.Sprint("--demo=", i == 0), "--data", filepath.Join(dir, "data", fmt.Sprint(i)),
			fmt.Sprint("--fsync=", s.fsync), "--nats-listen", nats[i], "--cluster-listen", routes[i], "--peers", strings.Join(routes, ","))
		if err != nil {
			return c, err
		}
	}
	for _, p := range c.processes {
		if err := p.WaitReady(ctx); err != nil {
			return c, err
		}
	}
	err = start(edge, 0, "serve", "--demo")
	for i := range workers {
		err = errors.Join(err, start(worker, i, "worker", "--demo"))
	}
	if err != nil {
		return c, err
	}
	return c, c.awaitWhole(ctx)
}

func writeTokens(path string) error {
	keys := []object{{"token": approverToken, "subject": "approver", "tenant": "chaos", "scopes": []string{"approve"}}}
	for i := range callers {
		keys = append(keys, object{"token": token(i), "subject": fmt.Sprint("caller", i), "tenant": "chaos"})
	}
	return rig.WriteJSON(path, keys)
}

// link gives p a link to each NATS server, and returns their URLs.
func (c *cluster) link(p *process, servers []string) (string, error) {
	var urls []string
	for _, addr := range servers {
		link, err := testbed.NewLink(addr)
		if err != nil {
			return "", err
		}
		c.links, p.links = append(c.links, link), append(p.links, link)
		urls = append(urls, "nats://"+link.Addr)
	}
	return strings.Join(urls, ","), nil
}

func (c *cluster) inRole(roles ...string) []*process {
	return slices.DeleteFunc(slices.Clone(c.processes), func(p *process) bool { return !slices.Contains(roles, p.role) })
}

// awaitWhole waits until every process runs and every node can serve a call.
// A process that has exited of its own accord is an error.
func (c *cluster) awaitWhole(ctx context.Context) error {
	for _, p := range c.processes {
		if !p.Running() {
			return fmt.Errorf("%s exited by itself (%w)", p, p.Wait(ctx))
		}
		if p.role == worker {
			continue
		}
		err := testbed.Eventually(ctx, func() error {
			if err := p.Ready(); err != nil {
				return err
			}
			header := map[string][]string{"Authorization": {"Bearer " + token(0)}}
			if _, err := rig.Load(ctx, load.Config{URL: p.url, Header: header, Workload: load.Echo(0), Calls: 1, Timeout: patience}); err != nil {
				return err
			}
			return listsTool(ctx, p.url, check.GeneratedOnWorker)
		})
		if err != nil {
			return fmt.Errorf("%s does not serve: %w", p, err)
		}
	}
	return nil
}

func listsTool(ctx context.Context, url, name string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, listed := unrecorded(url), false
	_, err := c.modernRequest("tools/list", "", object{"_meta": c.meta()}).send(ctx, func(m message) {
		listed = listed || m.Result != nil && slices.Contains(m.Result.Tools, struct{ Name string }{name})
	})
	if err == nil && !listed {
		err = fmt.Errorf("it does not list %s", name)
	}
	return err
}

// close stops everything and removes the stores. Logs and the ledger stay.
func (c *cluster) close() error {
	var errs []error
	for _, p := range c.processes {
		errs = append(errs, p.Kill(), os.WriteFile(filepath.Join(c.dir, p.String()+".log"), []byte(p.Logs()), 0o644))
	}
	for _, link := range c.links {
		errs = append(errs, link.Close())
	}
	return errors.Join(append(errs, os.RemoveAll(filepath.Join(c.dir, "data")))...)
}

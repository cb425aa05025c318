package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callstead/callstead/bench/chaos/check"
	"github.com/callstead/callstead/internal/test/testbed"
)

// A tally counts over all the clusters of a run.
type tally struct{ faults, results atomic.Int64 }

// run leaves its evidence in o.dir, even if a cluster does not recover.
func (o options) run(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "chaos-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	program, err := o.build(ctx, scratch)
	if err != nil {
		return err
	}
	var total tally
	var all sync.WaitGroup
	errs := make([]error, o.clusters)
	for n := range o.clusters {
		all.Go(func() { errs[n] = o.runCluster(ctx, n, o.setup(program), &total) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (o options) runCluster(ctx context.Context, n int, s setup, total *tally) (err error) {
	dir := clusterDir(o.dir, n)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	r, err := newRecorder(testbed.Ledger(dir).Path(), &total.results)
	if err != nil {
		return err
	}
	defer r.ledger.Close()
	evidence := check.Run{Seed: o.seed, Began: r.start, Graceful: o.mode == "rolling"}
	defer func() {
		evidence.Calls = r.calls
		encoded, encodeErr := json.Marshal(evidence)
		err = errors.Join(err, encodeErr, os.WriteFile(filepath.Join(dir, "transcripts.json"), encoded, 0o644))
	}()
	s.fsync = n < o.fsync
	c, err := startCluster(ctx, dir, s)
	defer func() { err = errors.Join(err, c.close()) }()
	if err != nil {
		return err
	}
	if o.mode == "zombie" {
		evidence.Faults, err = r.zombie(ctx, c)
		return err
	}

	rng := rand.New(rand.NewPCG(o.seed, uint64(n)))
	programs := make([]uint32, o.programs)
	for i := range programs {
		programs[i] = rng.Uint32()
	}
	if err := r.runReferences(ctx, c, s.program, programs); err != nil {
		return err
	}
	stopClients := o.startClients(ctx, r, client{nodes: c.nodes, programs: programs, detaches: o.detaches()}, n, rng)
	evidence.Faults, err = o.inflict(ctx, r, c, rng, total)
	stopClients()
	if err == nil {
		evidence.Calls = r.calls
		err = awaitUnattended(ctx, evidence, c.ledger)
	}
	return err
}

// runReferences runs each program once, on a node of its own that meets no fault and replays nothing.
func (r *recorder) runReferences(ctx context.Context, c *cluster, program string, programs []uint32) error {
	node, err := testbed.StartNode(testbed.Spec{
		Name: "reference", Program: program, Env: []string{c.ledger.Env(), "CHAOS_ROLE=worker", "CHAOS_APPROVER=" + approverToken},
		Args: []string{"serve", "--data", filepath.Join(c.dir, "data", "reference"), "--tokens", filepath.Join(c.dir, "tokens.json")},
	})
	if err != nil {
		return err
	}
	if err := node.WaitReady(ctx); err != nil {
		return errors.Join(err, node.Kill())
	}
	var calls errgroup.Group
	calls.SetLimit(100)
	for i, seed := range programs {
		calls.Go(func() error {
			// Only a legacy client sees all of a call's events on one stream.
			call := check.Call{ID: fmt.Sprint(check.ReferencePrefix, i), Tool: check.Generated, Style: check.Legacy, Program: seed, Reference: true}
			r.record(ctx, call, func(ctx context.Context, t *transcript) {
				(&conversation{client: &client{nodes: []string{node.URL + "/mcp"}}, transcript: t}).legacy(ctx)
			})
			return nil
		})
	}
	return errors.Join(calls.Wait(), node.Kill())
}

// startClients starts copies of a client. Stop lets them finish the calls that they have.
func (o options) startClients(ctx context.Context, r *recorder, model client, cluster int, rng *rand.Rand) (stop func()) {
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for i := range o.clients {
		c := model
		c.caller, c.rng = i, rand.New(rand.NewPCG(rng.Uint64(), 0))
		clients.Go(func() {
			for n := 0; !stopped.Load() && ctx.Err() == nil; n++ {
				c.callOnce(ctx, r, c.drawCall(fmt.Sprintf("c%d-%d-%d", cluster, i, n)))
			}
		})
	}
	return func() { stopped.Store(true); clients.Wait() }
}

// inflict plays episodes until the run has had enough of both faults and calls.
func (o options) inflict(ctx context.Context, r *recorder, c *cluster, rng *rand.Rand, total *tally) (faults []check.Fault, err error) {
	next := map[string]plan{"random": randomPlan, "kills": killsPlan, "rolling": rollingPlan}[o.mode]
	for round := 0; ; round++ {
		for _, e := range next(c, rng, round) {
			if ctx.Err() != nil || total.faults.Load() >= int64(o.faults) && total.results.Load() >= int64(o.calls) {
				return faults, ctx.Err()
			}
			pause(ctx, 2*check.Stall) // for calls at every stage to build up again
			played, err := r.play(ctx, c, e)
			faults = append(faults, played...)
			for _, f := range played {
				fmt.Fprintf(o.log, "%6.1fs  %s  %-8s %-10s over after %.1fs  (%d faults, %d results)\n", f.From.Seconds(),
					filepath.Base(c.dir), f.Action, f.Target, (f.Until - f.From).Seconds(), total.faults.Add(1), total.results.Load())
			}
			if err != nil {
				return faults, err
			}
		}
	}
}

// awaitUnattended gives the calls whose clients have left as long to end as any other call gets.
func awaitUnattended(ctx context.Context, run check.Run, ledger testbed.Ledger) error {
	run.Calls = slices.DeleteFunc(slices.Clone(run.Calls), func(c check.Call) bool {
		return !c.Reference && (!c.IsGenerated() || slices.ContainsFunc(c.Events, func(e check.Event) bool { return e.Kind == check.Result }))
	})
	for began := time.Now(); time.Since(began) < hangLimit && ctx.Err() == nil; pause(ctx, time.Second/2+time.Since(began)/2) {
		text, err := os.ReadFile(ledger.Path())
		if err != nil || !slices.Contains(check.Check(check.Evidence{Run: run, Ledger: text}).Broken(), check.Unfinished) {
			return err
		}
	}
	return ctx.Err()
}

// Command chaos breaks a real cluster while clients call it, and has the check
// package judge what they saw. It exits with 1 if a promise was broken.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/callstead/callstead/bench/chaos/check"
	"github.com/callstead/callstead/bench/internal/rig"
)

type options struct {
	mode                      string
	seed                      uint64
	calls, faults, clients    int
	clusters, programs, fsync int
	tags, commit, dir         string
	log                       io.Writer
}

func main() {
	debug.SetGCPercent(400) // the cores are for the cluster
	rig.Main(command)
}

func command(ctx context.Context, args []string) error {
	o := options{log: os.Stderr}
	flags := flag.NewFlagSet("chaos", flag.ExitOnError)
	flags.StringVar(&o.mode, "mode", "random", "random (every kind of fault), kills (of the edge and the workers, one at a time), rolling (drain and restart everything) or zombie (thaw a replaced owner)")
	flags.Uint64Var(&o.seed, "seed", 1, "of the faults and the calls")
	flags.IntVar(&o.calls, "calls", 10_000, "go on until this many calls have had a result")
	flags.IntVar(&o.faults, "faults", 200, "go on until there have been this many faults")
	flags.IntVar(&o.clients, "clients", 24, "calls open at a time in each cluster")
	flags.IntVar(&o.clusters, "clusters", 1, "clusters side by side, which share the calls and the faults")
	flags.IntVar(&o.programs, "programs", 500, "generated handlers in each cluster")
	flags.IntVar(&o.fsync, "fsync", 0, "how many of the clusters wait for the disk, and so write in batches")
	flags.StringVar(&o.commit, "commit", "", "run the code of this commit, from the git history")
	flags.StringVar(&o.tags, "tags", "", "build tags for the nodes; nofence switches fencing off")
	out := flags.String("out", "results", "each run leaves its transcripts, ledger, logs and report in a new directory here")
	recheck := flags.String("check", "", "only judge the earlier run in this directory")
	_ = flags.Parse(args) // exits on error

	var runErr error
	o.dir = *recheck
	if o.dir == "" {
		if min(o.clients, o.clusters, o.programs) < 1 || !slices.Contains([]string{"random", "kills", "rolling", "zombie"}, o.mode) {
			return errors.New("-mode must be random, kills, rolling or zombie, and -clients, -clusters and -programs positive")
		}
		name := fmt.Sprintf("chaos-%s-%d-%s", o.mode, o.seed, time.Now().Format("20060102-150405"))
		o.dir = filepath.Join(*out, name)
		if err := errors.Join(os.MkdirAll(*out, 0o755), os.Mkdir(o.dir, 0o755)); err != nil {
			return err
		}
		fmt.Fprintln(o.log, "evidence goes to", o.dir)
		runErr = o.run(ctx)
	}
	report, err := judge(o.dir)
	if err != nil {
		return errors.Join(runErr, err)
	}
	fmt.Print(summary(report))
	if len(report.Violations) > 0 {
		err = fmt.Errorf("%d violations; %s has them all", len(report.Violations), filepath.Join(o.dir, "report.json"))
	}
	return errors.Join(runErr, err)
}

// judge runs the checker on the files that a run has left, and adds its report.
func judge(dir string) (check.Report, error) {
	var clusters []check.Evidence
	for i := 0; ; i++ {
		var evidence check.Evidence
		encoded, err := os.ReadFile(filepath.Join(clusterDir(dir, i), "transcripts.json"))
		if i > 0 && errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err == nil {
			err = json.Unmarshal(encoded, &evidence.Run)
		}
		if err == nil {
			evidence.Ledger, err = os.ReadFile(filepath.Join(clusterDir(dir, i), "ledger"))
		}
		if err != nil {
			return check.Report{}, err
		}
		clusters = append(clusters, evidence)
	}
	report := check.Check(clusters...)
	return report, rig.WriteJSON(filepath.Join(dir, "report.json"), report)
}

func clusterDir(dir string, n int) string { return filepath.Join(dir, fmt.Sprint("cluster", n)) }

// Command overload floods a node with ten times what it can serve, from one
// tenant. It fails unless the node refuses the excess quickly, goes on serving
// that tenant and another, and stays under a cap on its memory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/callstead/callstead/bench/internal/rig"
)

const (
	mib    = 1 << 20
	excess = 10 // times the capacity
)

// A scenario is a kind of call, and the limit that decides how many of them a node serves.
type scenario struct {
	name         string
	limit, value string // a flag of the node
	places       int    // calls that the limit lets one tenant have in flight
	size         int    // of a call's arguments
	work         time.Duration
	capMiB       float64
}

// Calls this long are journaled, which is part of their cost.
var scenarios = []scenario{
	{name: "small", limit: "max-calls", value: "64", places: 48, size: 100, work: time.Second, capMiB: 192},
	{name: "many", limit: "max-calls", value: "256", places: 192, size: 100, work: time.Second, capMiB: 192},
	{name: "large", limit: "max-tenant-bytes", value: "16MiB", places: 16, size: mib, work: time.Second, capMiB: 512},
}

func main() { rig.Main(run) }

func run(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("overload", flag.ExitOnError)
	duration := flags.Duration("duration", 10*time.Second, "of a flood; capacity is measured for half as long")
	list := flags.String("scenarios", "", "comma-separated scenarios to run; default all")
	unlimited := flags.Bool("unlimited", false, "lift the limit for the flood, to see the run fail")
	out := flags.String("out", "results", "directory for overload.json")
	_ = flags.Parse(args) // exits on error
	picked, err := rig.Pick(*list, scenarios, func(s scenario) string { return s.name })
	if err != nil {
		return err
	}
	if *duration < time.Second {
		return errors.New("-duration must be a second or more")
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}

	results := map[string]any{"machine": rig.Machine()}
	fmt.Println(results["machine"])
	var failures []error
	for _, s := range picked {
		o, err := s.run(ctx, *duration, *unlimited)
		if err == nil {
			results[s.name] = o
			o.print(s)
			err = errors.Join(o.behaved(), o.performed(s))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	return errors.Join(append(failures, rig.WriteJSON(filepath.Join(*out, "overload.json"), results))...)
}

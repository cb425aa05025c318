package main

import (
	"errors"
	"fmt"
)

type outcome struct {
	Capacity float64 `json:"capacity_per_s"`
	Flood    tally   `json:"flooding_tenant"`
	Quiet    tally   `json:"quiet_tenant"`
	PeakRSS  float64 `json:"peak_rss_mib"`
	CPU      float64 `json:"node_cpu_s"`
}

func (o outcome) print(s scenario) {
	fmt.Printf("\n%s: %d bytes held for %v, with --%s %s\n", s.name, s.size, s.work, s.limit, s.value)
	fmt.Printf("  capacity %.0f calls/s; peak RSS %.0f MiB, of a cap of %.0f; the node used %.1f s of CPU\n", o.Capacity, o.PeakRSS, s.capMiB, o.CPU)
	fmt.Println("  tenant     served  p50 ms  p99 ms  refused  p50 ms  p99 ms  failed")
	row := func(name string, t tally) {
		fmt.Printf("  %-9s %7d %7.1f %7.1f %8d %7.1f %7.1f %7d\n", name,
			t.Served.Calls, t.Served.P50, t.Served.P99, t.Refused.Calls, t.Refused.P50, t.Refused.P99, t.Failed)
	}
	row("flooding", o.Flood)
	row("quiet", o.Quiet)
}

// behaved checks what holds on a machine of any speed.
func (o outcome) behaved() error {
	return errors.Join(
		require(o.Flood.Refused.Calls > 0, "no call of the flood was refused"),
		require(o.Flood.Served.Calls > 0, "no call of the flood was served"),
		require(o.Flood.Failed == 0, "%d calls of the flood got neither a result nor a 429 that names the limit: %s", o.Flood.Failed, o.Flood.FirstFailure),
		require(o.Quiet.Served.Calls > 0 && o.Quiet.Refused.Calls+o.Quiet.Failed == 0, "the quiet tenant was not always served: %+v", o.Quiet),
	)
}

// performed checks times and memory.
func (o outcome) performed(s scenario) error {
	work, goodput := s.work.Seconds()*1000, float64(o.Flood.Served.Calls)/o.Flood.Seconds
	return errors.Join(
		require(o.PeakRSS <= s.capMiB, "RSS reached %.0f MiB, and the cap is %.0f", o.PeakRSS, s.capMiB),
		require(o.Flood.Refused.P99 < work/2, "refusals took %.0f ms at p99, over half the tool's time", o.Flood.Refused.P99),
		require(o.Quiet.Served.P99 < work*2, "the quiet tenant's calls took %.0f ms at p99, over twice the tool's time", o.Quiet.Served.P99),
		require(goodput >= 0.75*o.Capacity, "the flood was served at %.0f calls/s, under three quarters of capacity", goodput),
	)
}

func require(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestANodeComesToRestAfterClientsThatWalkAway(t *testing.T) {
	r, err := options{duration: 2 * time.Second, lifetime: 3 * time.Second, history: "4MiB", rate: 2}.soak(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, h := range habits {
		if r.Done[h.name] == 0 {
			t.Errorf("there were no %s", h.name)
		}
	}
	if !slices.ContainsFunc(r.Samples, func(s sample) bool { return s.Waiting > 0 && s.Actors > 0 }) {
		t.Error("the clients left nothing behind")
	}
}

func TestTheVerdictTellsALeakFromFillingUpAndFromASawtooth(t *testing.T) {
	var samples []sample
	for i := range 180 {
		samples = append(samples, sample{RSS: float64(min(i, 50)), Store: float64(4 + i%20), Goroutines: float64(100 + i/2)})
	}
	err := report(trends(samples))
	if err == nil || !strings.HasPrefix(err.Error(), "goroutines") || strings.Contains(err.Error(), "MiB") {
		t.Errorf("got %v, want only the goroutines to have grown", err)
	}
}

package runner

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/callstead/callstead/internal/protocol/wire"
)

// A handler may be suspended only while none of its code works, and it may have
// goroutines that Callstead never hears of. Profiler labels find them: a goroutine
// inherits the labels of the one that starts it. A replayable handler is labelled
// with its call, and each goroutine takes the label off while it is in a request
// or a step. Whatever still has the label in a goroutine profile is at work.

const callLabel = "callstead.call"

// labels is zero for a handler that is never suspended.
type labels struct{ ctx context.Context }

func labelsOf(call string) labels {
	return labels{pprof.WithLabels(context.Background(), pprof.Labels(callLabel, call))}
}

func (l labels) apply() {
	if l.ctx != nil {
		pprof.SetGoroutineLabels(l.ctx)
	}
}

func (l labels) remove() {
	if l.ctx != nil {
		pprof.SetGoroutineLabels(context.Background())
	}
}

// LabelGoroutines lets a probe see the code of a handler that is never suspended. Call it on the handler's goroutine, before the handler.
func (r *Run) LabelGoroutines() {
	r.labels = labelsOf(r.Call)
	r.labels.apply()
}

// WorkingWhen replaces the look at goroutines, for a handler whose code runs in
// another process. Working must report whether any of that code does more than wait.
func (r *Run) WorkingWhen(working func() bool) { r.working.Store(&working) }

// probe answers a [wire.Probe]. A goroutine that has its reply but has yet to
// wake has no label. It applies that before it closes its request, so a look at
// the requests and then at the labels cannot miss it.
func (r *Run) probe(number uint64) {
	r.mu.Lock()
	woken := false
	for _, q := range r.requests {
		woken = woken || q.reply != nil
	}
	r.mu.Unlock()
	census.ask(func(labelled map[string]bool) {
		working := labelled[r.Call]
		if elsewhere := r.working.Load(); elsewhere != nil {
			working = (*elsewhere)()
		}
		r.send(&wire.Idle{Probe: number, Working: woken || working})
	})
}

var census censusTaker

// A censusTaker shares one goroutine profile among all who ask at about the same
// time, because a profile costs some microseconds for every goroutine of the process.
type censusTaker struct {
	mu      sync.Mutex
	askers  []func(working map[string]bool)
	running bool
}

// censusShare keeps profiles to one part in so many of a processor's time.
const censusShare = 10

// ask has answer called, on another goroutine, with the calls that have code at work.
func (c *censusTaker) ask(answer func(working map[string]bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.askers = append(c.askers, answer)
	if !c.running {
		c.running = true
		go c.run()
	}
}

func (c *censusTaker) run() {
	pprof.SetGoroutineLabels(context.Background())
	for {
		c.mu.Lock()
		askers := c.askers
		c.askers, c.running = nil, len(askers) > 0
		c.mu.Unlock()
		if len(askers) == 0 {
			return
		}
		began := time.Now()
		working := workingCalls()
		took := time.Since(began)
		for _, answer := range askers {
			answer(working)
		}
		time.Sleep(min(took*(censusShare-1), time.Second))
	}
}

// workingCalls reads a goroutine profile in its text form. There a line "COUNT @ PC PC …"
// begins each stack, and a line "# labels: {…}" follows it if the stack has labels.
func workingCalls() map[string]bool {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a buffer takes any write
	working, stack := map[string]bool{}, ""
	for line := range strings.Lines(profile.String()) {
		if _, pcs, ok := strings.Cut(line, " @ "); ok && line[0] != '#' {
			stack = pcs
		} else if _, rest, ok := strings.Cut(line, `"`+callLabel+`":"`); ok && !waitsForGoroutines(stack) {
			call, _, _ := strings.Cut(rest, `"`)
			working[call] = true
		}
	}
	return working
}

// waitsForGoroutines reports whether a stack is parked where only another goroutine
// can wake it: in a WaitGroup or errgroup, or sending on a channel, as to a
// semaphore. A receive or a select may be waiting for a timer or the network.
func waitsForGoroutines(stack string) bool {
	const depth = 6
	pcs := strings.Fields(stack)
	for i, text := range pcs[:min(len(pcs), depth)] {
		pc, _ := strconv.ParseUint(text, 0, 64) // anything else names no function
		switch name := runtime.FuncForPC(uintptr(pc) - 1).Name(); {
		case i == 0 && name != "runtime.gopark":
			return false
		case name == "sync.(*WaitGroup).Wait", name == "runtime.chansend1":
			return true
		}
	}
	return false
}

package runner

import (
	"context"
	"runtime/pprof"
	"sync"
	"time"
)

const (
	maxIdleGoroutines = 256
	// keepGoroutines is how long goroutines are reused, so that none outlasts the work by more.
	keepGoroutines = time.Second
)

// Goroutines runs functions on goroutines that it reuses, because a new
// goroutine spends longer growing its stack than a short handler spends working.
// It puts no bound on those at work. Its zero value is ready.
type Goroutines struct {
	mu   sync.Mutex
	idle []chan func()
	// expiry ends the idle goroutines. While it is nil, none becomes idle.
	expiry *time.Timer
}

// Go runs f on a goroutine of its own.
func (g *Goroutines) Go(f func()) {
	g.mu.Lock()
	if g.expiry == nil {
		g.expiry = time.AfterFunc(keepGoroutines, g.Close)
	}
	if n := len(g.idle); n > 0 {
		next := g.idle[n-1]
		g.idle = g.idle[:n-1]
		g.mu.Unlock()
		next <- f
		return
	}
	g.mu.Unlock()
	go g.work(f)
}

func (g *Goroutines) work(f func()) {
	pprof.SetGoroutineLabels(context.Background()) // it would have its starter's, and pass for that call's work: see idle.go
	next := make(chan func(), 1)
	for ; f != nil; f = <-next {
		f()
		g.mu.Lock()
		stay := g.expiry != nil && len(g.idle) < maxIdleGoroutines
		if stay {
			g.idle = append(g.idle, next)
		}
		g.mu.Unlock()
		if !stay {
			return
		}
	}
}

// Close ends the idle goroutines now, and the others when their work is done.
// [Goroutines.Go] may still be called afterwards.
func (g *Goroutines) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, next := range g.idle {
		close(next)
	}
	if g.expiry != nil {
		g.expiry.Stop()
	}
	g.idle, g.expiry = nil, nil
}

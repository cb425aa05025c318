package dispatch

import "sync"

const maxIdleGoroutines = 256

// goroutines runs functions on goroutines that it reuses. A new goroutine
// spends longer growing its stack than a short handler spends working.
type goroutines struct {
	mu   sync.Mutex
	idle []chan func()
	// keep is set from the first use until the next retire.
	keep bool
}

func (g *goroutines) run(f func()) {
	g.mu.Lock()
	g.keep = true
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

func (g *goroutines) work(f func()) {
	next := make(chan func(), 1)
	for ; f != nil; f = <-next {
		f()
		g.mu.Lock()
		keep := g.keep && len(g.idle) < maxIdleGoroutines
		if keep {
			g.idle = append(g.idle, next)
		}
		g.mu.Unlock()
		if !keep {
			return
		}
	}
}

// retire ends the idle goroutines.
func (g *goroutines) retire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, next := range g.idle {
		close(next)
	}
	g.idle, g.keep = nil, false
}

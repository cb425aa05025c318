// Package crew runs functions on goroutines that it reuses. A new goroutine
// spends longer growing its stack than a short handler spends working.
package crew

import (
	"sync"
	"time"
)

const (
	maxIdle = 256
	// shift is how long goroutines are kept, so that none outlasts the work by more.
	shift = time.Second
)

// A Crew is a set of goroutines, with no bound on those at work. Its zero value is ready.
type Crew struct {
	mu   sync.Mutex
	idle []chan func()
	// end is the timer of the current shift, or nil between shifts.
	end *time.Timer
}

// Go runs f on a goroutine of its own.
func (c *Crew) Go(f func()) {
	c.mu.Lock()
	if c.end == nil {
		c.end = time.AfterFunc(shift, c.Dismiss)
	}
	if n := len(c.idle); n > 0 {
		next := c.idle[n-1]
		c.idle = c.idle[:n-1]
		c.mu.Unlock()
		next <- f
		return
	}
	c.mu.Unlock()
	go c.work(f)
}

func (c *Crew) work(f func()) {
	next := make(chan func(), 1)
	for ; f != nil; f = <-next {
		f()
		c.mu.Lock()
		stay := c.end != nil && len(c.idle) < maxIdle
		if stay {
			c.idle = append(c.idle, next)
		}
		c.mu.Unlock()
		if !stay {
			return
		}
	}
}

// Dismiss ends the idle goroutines now, and the others when their work is done.
func (c *Crew) Dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, next := range c.idle {
		close(next)
	}
	if c.end != nil {
		c.end.Stop()
	}
	c.idle, c.end = nil, nil
}

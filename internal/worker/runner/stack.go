package runner

import "runtime"

// A place says what the calling goroutine is to its handler. A closure can reach
// the handler's context from anywhere, so only the goroutine's stack can tell.
type place struct {
	// root is the goroutine on which the handler was started, and branch one on which a named branch was.
	root, branch bool
	inStep       bool
}

// Each of these three marks a stack by being on it.

//go:noinline
func asRoot(f func()) { f() }

//go:noinline
func asBranch(f func()) { f() }

//go:noinline
func asStep(f func()) { f() }

var rootMark, branchMark, stepMark = markOf(asRoot), markOf(asBranch), markOf(asStep)

// markOf returns the address to which the function that as calls returns.
func markOf(as func(func())) uintptr {
	var caller [1]uintptr
	as(func() { runtime.Callers(2, caller[:]) })
	return caller[0]
}

func here() (p place) {
	var stack [12]uintptr // a frame costs more to unwind than to skip, and the mark is seldom further away
	for frames, skip := stack[:], 2; ; frames, skip = make([]uintptr, 4*len(frames)), skip+len(frames) {
		n := runtime.Callers(skip, frames)
		for _, pc := range frames[:n] {
			switch pc {
			case stepMark:
				p.inStep = true
			case rootMark:
				p.root = true
				return p
			case branchMark:
				p.branch = true
				return p
			}
		}
		if n < len(frames) {
			return p
		}
	}
}

// InStep reports whether the calling goroutine is inside a step.
func (r *Run) InStep() bool { return r.steps.Load() > 0 && here().inStep }

package transport

import "runtime"

// nextStage lets the other requests that are ready catch up. Left alone, Go's
// scheduler runs each request from its first byte to its last, through more code
// than a processor's caches hold. In stages (HTTP's head, parsing, the call, the
// write), a busy node runs one stretch of code for many requests in a row, and
// serves them in their order. With nothing else to run, it returns at once.
func nextStage() { runtime.Gosched() }

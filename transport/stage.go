package transport

import "runtime"

// Left alone, Go's scheduler runs each request from its first byte to its last,
// through more code than a processor's caches hold. So requests give way to each
// other between stages: HTTP's head, parsing, the call, the write. A busy node
// then runs one stretch of code for many in a row, and serves them in their order.

// firstStage lets the other requests that have arrived begin.
func (s *Server) firstStage() { runtime.Gosched() }

// nextStage lets them catch up, unless no other request or stream is open.
func (s *Server) nextStage() {
	if s.drain.active.Load() > 1 {
		runtime.Gosched()
	}
}

package transport

import "context"

// Shutdown lets a test drain the transports of a node that goes on.
func (s *Server) Shutdown(ctx context.Context, handOver bool) error { return s.shutdown(ctx, handOver) }

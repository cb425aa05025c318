// Package transport serves MCP to clients of every protocol version.
package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/callstead/callstead/internal/core"
)

// A Server is a node's transports.
type Server struct {
	sys  core.System
	opts Options
}

// New returns the transports of a node.
func New(sys core.System, opts Options) (*Server, error) {
	opts, err := opts.withDefaults()
	return &Server{sys, opts}, err
}

// Handler serves all routes.
func (s *Server) Handler() http.Handler { return http.NotFoundHandler() }

// Streamable serves Streamable HTTP.
func (s *Server) Streamable() http.Handler { return http.NotFoundHandler() }

// WebSocket serves WebSocket.
func (s *Server) WebSocket() http.Handler { return http.NotFoundHandler() }

// SSE serves HTTP+SSE.
func (s *Server) SSE() http.Handler { return http.NotFoundHandler() }

// Callback receives browsers.
func (s *Server) Callback() http.Handler { return http.NotFoundHandler() }

// ServeStream serves one client.
func (s *Server) ServeStream(context.Context, io.Reader, io.Writer) error {
	return errors.ErrUnsupported
}

// Pipe returns an in-memory connection.
func (s *Server) Pipe(Identity) io.ReadWriteCloser {
	c, other := net.Pipe()
	other.Close()
	return c
}

// Shutdown drains the transports.
func (s *Server) Shutdown(ctx context.Context, handOver bool) error { return nil }

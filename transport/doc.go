// Package transport serves MCP to clients of every protocol version, over
// Streamable HTTP, WebSocket, HTTP+SSE, stdio and in-memory pipes. A program
// gets its [Server] from a node of package cluster.
//
// This is the only package that knows which era a client speaks. Up to
// 2025-11-25 ("legacy") a client has a session, is sent requests and resumes
// streams. From 2026-07-28 ("modern") a question ends the request, and the
// client comes back with the answer and a requestState. Both are views of the
// same call, which any node can serve.
//
// The methods of a Server, and its handlers, may be used from any goroutine.
package transport

// A transport reads messages and provides an outlet for what is written back.
// All that lies between is shared: an exchange is one request, and a relay
// turns the events of its call into messages.

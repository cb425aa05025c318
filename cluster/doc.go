// Package cluster runs a registry's handlers as a [Node], which serves MCP
// clients, or as a [Worker], which needs nothing but NATS.
//
// A node embeds its own NATS unless it is given another. All nodes and workers
// that share a NATS and a namespace are one server: any node answers any
// request, and runs a call itself or on whichever process has the handler.
//
// The methods of both types may be called from any goroutine. Start and
// Shutdown are each called once; neither type can be started again.
package cluster

// Package actors runs a node's calls, sessions and client streams as hollywood
// actors, which reach those of other nodes through a NATS remoter.
//
//	client <-> transport actor <-> call actor <-> handler
//	                 |                 |
//	           session actor        journal
//
// The actors are shells. What happens to a call is decided by a pure state
// machine; an actor feeds it messages and carries out what it asks.
//
// An actor never blocks: I/O runs on a goroutine of its own and comes back as
// a message. In return, a message to an idle actor is handled at once, on the
// sender's goroutine. So never send while holding a lock that an actor may want.
//
// Package cluster is the only user of this one. Programs use cluster.Node.
package actors

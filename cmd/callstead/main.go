// Callstead runs a node or a worker, and calls the tools of any MCP server.
// Run "callstead help" for its subcommands.
package main

import "github.com/callstead/callstead/cli"

func main() { cli.Main(nil) }

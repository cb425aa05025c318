// Node runs a Callstead node. It is "callstead serve" as a program of its own.
package main

import "github.com/callstead/callstead/cli"

func main() { cli.Serve(nil) }

package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/client"
	"github.com/callstead/callstead/cluster"
	"github.com/callstead/callstead/transport"
)

type account struct {
	User string `json:"user"`
}

type balance struct {
	User  string `json:"user"`
	Cents int    `json:"cents"`
}

// startBank starts a node in this process, with one tool.
func startBank(ctx context.Context) (node *cluster.Node, stop func()) {
	tools := call.NewRegistry("bank", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "balance", ReadOnly: true}, func(c *call.Context, _ struct{}) (balance, error) {
		who, err := call.Hidden[account](c)
		return balance{User: who.User, Cents: 250}, err
	})
	node, err := cluster.NewNode(tools, cluster.NodeConfig{InMemory: true})
	if err == nil {
		err = node.Start(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	return node, func() { _ = node.Shutdown(ctx) }
}

func ExampleCall() {
	ctx := context.Background()
	node, stop := startBank(ctx)
	defer stop()
	host := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1.0.0"}, nil)
	session, err := host.Connect(ctx, client.PipeTransport(node.Transports().Pipe(transport.Identity{})), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	fmt.Println(client.Call[balance](ctx, session, "balance", nil, client.CallOptions{Hidden: account{User: "ann"}}))
	fmt.Println(client.Call[balance](ctx, session, "balance", nil))
	// Output:
	// {ann 250} <nil>
	// { 0} hidden context: "user" is required
}

func ExamplePipeTransport() {
	ctx := context.Background()
	node, stop := startBank(ctx)
	defer stop()

	pipe := node.Transports().Pipe(transport.Identity{Caller: call.Caller{Subject: "ann", Tenant: "acme"}})
	host := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1.0.0"}, nil)
	session, err := host.Connect(ctx, client.PipeTransport(pipe), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	for tool, err := range session.Tools(ctx, nil) {
		fmt.Println(tool.Name, err)
	}
	// Output: balance <nil>
}

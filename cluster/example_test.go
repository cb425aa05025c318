package cluster_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cluster"
)

type greeting struct {
	Name string `json:"name"`
}

func greeter() *call.Registry {
	tools := call.NewRegistry("greeter", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "greet", ReadOnly: true}, func(c *call.Context, in greeting) (string, error) {
		c.Progress(1, 1, "greeting")
		return "Hello, " + in.Name, nil
	})
	return tools
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A node opens no port for clients: mount its handler in a server of your own.
func ExampleNewNode() {
	ctx := context.Background()
	node, err := cluster.NewNode(greeter(), cluster.NodeConfig{InMemory: true})
	check(err)
	check(node.Start(ctx))
	server := httptest.NewServer(node.Handler()) // MCP clients use server.URL + "/mcp"
	defer server.Close()

	resp, err := http.Get(server.URL + "/readyz")
	check(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(err)
	fmt.Print(string(body))

	// The server outlives the node, since running calls still take their answers.
	grace, cancel := context.WithTimeout(ctx, 25*time.Second)
	defer cancel()
	check(node.Shutdown(grace))
	// Output: ready
}

func ExampleNode_Call() {
	ctx := context.Background()
	node, err := cluster.NewNode(greeter(), cluster.NodeConfig{InMemory: true})
	check(err)
	defer func() { check(node.Shutdown(ctx)) }()
	check(node.Start(ctx))

	result, err := node.Call(ctx, "greet", greeting{Name: "Ann"}, call.CallOptions{
		OnProgress: func(p call.Progress) { fmt.Println(p.Value, "of", p.Total, p.Message) },
	})
	check(err)
	fmt.Println(result.Text())
	// Output:
	// 1 of 1 greeting
	// Hello, Ann
}

// The node has no tools of its own. It serves those of the workers on its NATS.
func ExampleNewWorker() {
	ctx := context.Background()
	node, err := cluster.NewNode(call.NewRegistry("front", "1.0.0"), cluster.NodeConfig{
		InMemory: true, Embedded: cluster.Embedded{Listen: "127.0.0.1:0"},
	})
	check(err)
	defer func() { check(node.Shutdown(ctx)) }()
	check(node.Start(ctx))

	worker, err := cluster.NewWorker(greeter(), cluster.WorkerConfig{NATS: cluster.NATS{URL: node.NATSURL()}, Concurrency: 8})
	check(err)
	defer func() { check(worker.Shutdown(ctx)) }()
	check(worker.Start(ctx))

	// The node hears of the tool a moment later.
	for range time.Tick(10 * time.Millisecond) {
		if result, err := node.Call(ctx, "greet", greeting{Name: "Ann"}); err == nil {
			fmt.Println(result.Text())
			break
		}
	}
	// Output: Hello, Ann
}

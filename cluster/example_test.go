package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cluster"
)

type terms struct {
	A int `json:"a"`
	B int `json:"b"`
}

func calculator() *call.Registry {
	tools := call.NewRegistry("calculator", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "add", ReadOnly: true}, func(_ *call.Context, in terms) (int, error) {
		return in.A + in.B, nil
	})
	return tools
}

// A program can embed a node and call its tools. For MCP clients, it serves node.Handler().
func ExampleNode() {
	ctx := context.Background()
	node, err := cluster.NewNode(calculator(), cluster.NodeConfig{InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	if err := node.Start(ctx); err != nil {
		log.Fatal(err)
	}

	result, err := node.Call(ctx, "add", terms{A: 2, B: 3}, call.CallOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(call.Decode[int](result))

	if err := node.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: 5 <nil>
}

func ExampleWorker() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	worker, err := cluster.NewWorker(calculator(), cluster.WorkerConfig{NATS: cluster.NATS{URL: "nats://127.0.0.1:4222"}})
	if err != nil {
		log.Fatal(err)
	}
	if err := worker.Start(ctx); err != nil {
		log.Fatal(err)
	}
	<-ctx.Done()

	grace, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	if err := worker.Shutdown(grace); err != nil {
		log.Print(err)
	}
}

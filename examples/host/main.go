// Host is an agent host that uses the official Go SDK's client. It calls one
// node twice, in memory and over WebSocket, and the refund is still paid once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callstead/callstead/client"
	"github.com/callstead/callstead/transport"
)

// User is the hidden context: the host knows who is chatting, and the model has no say.
type User struct {
	Name string `json:"name"`
}

// Refund is the input of the tool refund.
type Refund struct {
	Order string `json:"order"`
}

// Receipt is its result.
type Receipt struct {
	Payment int64  `json:"payment"`
	To      string `json:"to"`
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	shop, err := startShop(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shop.stop(ctx)) }()

	fmt.Println("in memory")
	if err := converse(ctx, client.PipeTransport(shop.node.Transports().Pipe(transport.Identity{}))); err != nil {
		return err
	}
	fmt.Println("over WebSocket")
	return converse(ctx, &client.WebSocketTransport{URL: shop.url + "/ws"})
}

func converse(ctx context.Context, over mcp.Transport) error {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1.0.0"}, nil).Connect(ctx, over, nil)
	if err != nil {
		return err
	}
	defer session.Close()

	var names []string
	for tool, err := range session.Tools(ctx, nil) { // fetches page after page
		if err != nil {
			return err
		}
		names = append(names, tool.Name)
	}
	fmt.Println("  tools:", names)

	receipt, err := client.Call[Receipt](ctx, session, "refund", Refund{Order: "A1"}, client.CallOptions{
		Hidden:         User{Name: "ann"},
		IdempotencyKey: "chat-12/turn-3", // a repeat joins the first call, or gets its result
	})
	if err != nil {
		return err
	}
	fmt.Printf("  payment %d went to %s\n", receipt.Payment, receipt.To)
	return nil
}

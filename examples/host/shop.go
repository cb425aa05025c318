package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/callstead/callstead/call"
	"github.com/callstead/callstead/cluster"
	"github.com/callstead/callstead/transport"
)

// A shop is the server: a node inside this program.
type shop struct {
	node   *cluster.Node
	server *http.Server
	url    string
}

func startShop(ctx context.Context) (*shop, error) {
	node, err := cluster.NewNode(shopTools(), cluster.NodeConfig{
		InMemory:  true,
		Transport: transport.Config{PageSize: 2}, // so that there is a second page
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	s := &shop{node: node, server: &http.Server{Handler: node.Handler(), ReadHeaderTimeout: 10 * time.Second}}
	if err := node.Start(ctx); err != nil {
		return nil, errors.Join(err, s.stop(ctx))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, s.stop(ctx))
	}
	s.url = "http://" + listener.Addr().String()
	go s.server.Serve(listener) //nolint:errcheck // returns once closed
	return s, nil
}

// stop drains the node first, as running calls still take their answers by HTTP.
func (s *shop) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return errors.Join(s.node.Shutdown(ctx), s.server.Close())
}

func shopTools() *call.Registry {
	var payments atomic.Int64
	tools := call.NewRegistry("shop", "1.0.0")
	call.AddTool(tools, call.Tool{Name: "refund", Durable: true}, func(c *call.Context, _ Refund) (Receipt, error) {
		user, err := call.Hidden[User](c)
		if err != nil {
			return Receipt{}, err
		}
		return call.Step(c, "pay", func(context.Context) (Receipt, error) {
			return Receipt{Payment: payments.Add(1), To: user.Name}, nil
		})
	})
	call.AddTool(tools, call.Tool{Name: "count_payments", ReadOnly: true}, func(*call.Context, struct{}) (int64, error) {
		return payments.Load(), nil
	})
	call.AddTool(tools, call.Tool{Name: "whoami", ReadOnly: true}, func(c *call.Context, _ struct{}) (User, error) {
		return call.Hidden[User](c)
	})
	return tools
}

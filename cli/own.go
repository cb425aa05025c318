package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/callstead/callstead/cluster"
	"github.com/callstead/callstead/transport"
)

// ownGrace is how long the program's own server may take to stop. By then its one client has left.
const ownGrace = 2 * time.Second

// ownServer serves this program's tools in this process, until stop.
func (a *app) ownServer(ctx context.Context) (pipe io.ReadWriteCloser, stop func(), err error) {
	log := slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	node, err := cluster.NewNode(a.reg, cluster.NodeConfig{InMemory: true, Logger: log})
	if err != nil {
		return nil, nil, err
	}
	shutdown := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ownGrace)
		defer cancel()
		return node.Shutdown(ctx)
	}
	if err := node.Start(ctx); err != nil {
		return nil, nil, errors.Join(err, shutdown())
	}
	return node.Transports().Pipe(transport.Identity{}), func() {
		if err := shutdown(); err != nil {
			log.Error("the lifespan failed to stop", "cause", err)
		}
	}, nil
}

package cli

import (
	"context"
	"io"
)

// ownServer serves this program's tools in this process, until stop.
func (a *app) ownServer(context.Context) (pipe io.ReadWriteCloser, stop func(), err error) {
	return nil, nil, usagef("name a server with --url or --command")
}

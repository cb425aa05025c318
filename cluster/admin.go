package cluster

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/callstead/callstead/internal/admin"
)

// AdminHandler serves the console, /metrics, /debug/pprof/ and the API behind
// the operator's commands. Serve it on a port of its own, and stop that server
// with Close: some of its responses never end.
//
// Where the node authenticates, it needs the scope "admin". Where it does not,
// whoever reaches the handler can read, cancel and erase every call.
func (n *Node) AdminHandler() http.Handler {
	hosts := n.cfg.Transport.AllowedHosts
	if public, err := url.Parse(n.cfg.Transport.PublicURL); err == nil && public.Host != "" {
		hosts = append(slices.Clone(hosts), public.Hostname())
	}
	return admin.New(admin.Config{
		System: n.system, Operator: n.system, Observer: n.observer, MCP: n.transports.Streamable(),
		Authenticate: n.cfg.Transport.Authenticate, AllowedHosts: hosts, Logger: n.cfg.Logger,
	})
}

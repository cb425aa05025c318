package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/callstead/callstead/internal/nats/embedded"
	"github.com/callstead/callstead/internal/ops/defaults"
	"github.com/callstead/callstead/internal/protocol/keypair"
)

const (
	defaultListen = "127.0.0.1:8080"
	defaultAdmin  = "127.0.0.1:8081"
	idleTimeout   = 2 * time.Minute
)

// A front is one of a process's HTTP ports.
type front struct {
	listener net.Listener
	url      string
	server   http.Server
}

func (f *nodeFlags) listen(authenticated bool, onHangup *reloads) (public, admin *front, err error) {
	if f.maxConnections < 0 {
		return nil, nil, usagef("--max-connections is %d, but cannot be negative", f.maxConnections)
	}
	var secure *tls.Config
	if f.tlsCert != "" {
		certificate, err := keypair.Load(f.tlsCert, f.tlsKey)
		if err != nil {
			return nil, nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		certificate.Use(secure)
		onHangup.add("--tls-cert", certificate.Reload)
	}
	open := func(flag, address string) (*front, error) {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, usagef("%s: %q is not a host and a port, such as %s", flag, address, defaultListen)
		}
		if !embedded.Loopback(host) && !authenticated && !f.insecure {
			return nil, usagef("%s %s would let anyone on the network in: set --tokens or --oidc-issuer, or allow it with --insecure", flag, address)
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		return newFront(newBoundedListener(listener, cmp.Or(f.maxConnections, defaults.Connections), f.cfg.Logger), secure), nil
	}
	if f.stdio {
		// A stdio server does without its pages, rather than not start.
		for _, address := range f.pagesAddresses() {
			if public == nil {
				public, _ = open("--listen", address)
			}
		}
	} else {
		public, err = open("--listen", f.listenAddr)
		if err != nil {
			return nil, nil, err
		}
	}
	switch {
	case f.admin == "off":
	case f.admin != "":
		admin, err = open("--admin", f.admin)
	default:
		admin, err = open("--admin", defaultAdmin)
		if err != nil {
			admin, _ = open("--admin", "127.0.0.1:0") // a node does without, rather than not start
			err = nil
		}
	}
	if err != nil {
		public.close()
	}
	return public, admin, err
}

func newFront(listener *boundedListener, secure *tls.Config) *front {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	f := &front{listener: listener, url: "http://" + address.String()}
	f.server.ConnContext = connContext
	listener.closeIdle = func() {
		f.server.SetKeepAlivesEnabled(false) // the only way to make net/http close them and go on serving
		f.server.SetKeepAlivesEnabled(true)
	}
	if secure != nil {
		f.listener, f.url = tls.NewListener(listener, secure), "https://"+address.String()
		listener.refusal = "" // a handshake for each refusal would cost what the limit saves
	}
	return f
}

func (f *front) serve(handler http.Handler, readTimeout time.Duration, log *slog.Logger, ended chan<- error) {
	if f == nil {
		return
	}
	f.server.Handler, f.server.ReadHeaderTimeout, f.server.IdleTimeout = handler, readTimeout, idleTimeout
	f.server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	go func() { ended <- f.server.Serve(f.listener) }()
}

// turnAway takes no new connection, which sends any proxy to another node.
func (f *front) turnAway() {
	if f != nil {
		f.listener.Close()
		f.server.SetKeepAlivesEnabled(false)
	}
}

// close lets the last responses out. By then the node has ended every call's stream.
func (f *front) close() {
	if f == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	if f.server.Shutdown(ctx) != nil {
		f.server.Close()
	}
	f.listener.Close()
}

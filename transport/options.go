package transport

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/callstead/callstead/call"
)

// Options configures a [Server]. The zero value suits a node on loopback.
type Options struct {
	// PublicURL is where clients and browsers reach [Server.Handler], with any
	// path prefix that a proxy adds. Its host and origin are allowed.
	PublicURL string
	// AllowedHosts lists further values of the Host header, with or without a
	// port. "*.example.com" allows subdomains and "*" any. IP addresses and
	// localhost, which DNS rebinding cannot forge, are always allowed.
	AllowedHosts []string
	// AllowedOrigins lists the web pages, such as "https://app.example.com",
	// that may call the server with CORS. "*" allows any.
	AllowedOrigins []string

	// Authenticate checks every request but a browser's return to the callback.
	// If it is nil, all clients are one anonymous caller.
	Authenticate Authenticator
	// AuthorizationServers lists the OAuth issuers that the protected-resource
	// metadata names. Without any, that document is not served.
	AuthorizationServers []string
	// CheckBrowser returns an error unless the browser that comes back from a
	// URL question belongs to the caller who was asked. Without it, whoever
	// holds the question's URL can answer.
	CheckBrowser func(*http.Request, call.Caller) error

	// PageSize is the most entries in one page of a list. The default is 1000.
	PageSize int
	// ListTTL is how long a modern client may cache a list. The default is not at all.
	ListTTL time.Duration

	// MaxMessageBytes bounds a message from a client. The default is 16 MiB.
	MaxMessageBytes int64
	// MaxTenantBytes bounds the bytes of one tenant's requests in flight, beyond
	// the first 4 KiB of each. The default is 256 MiB, and the least MaxMessageBytes.
	MaxTenantBytes int64
	// MaxTenantStreams bounds one tenant's WebSockets, HTTP+SSE streams, standing
	// streams and subscriptions together. The default is 50,000.
	MaxTenantStreams int
	// MaxJSONDepth bounds the nesting of a message. The default is 128.
	MaxJSONDepth int
	// ReadTimeout is the time that a client has to send the body of a request,
	// and to take each write of a response. The default is 30 seconds.
	ReadTimeout time.Duration
	// KeepAlive is how often a quiet stream is written to. The default is 15 seconds.
	KeepAlive time.Duration

	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// An Authenticator says who sent a request. An *mcp.Error with the code
// mcp.CodeUnavailable is answered with 503, and any other error with 401. The
// client reads the error's text.
type Authenticator func(*http.Request) (Identity, error)

// An Identity is what a credential proves.
type Identity struct {
	call.Caller
	// Context holds the keys of the hidden context that the credential fixes.
	// They win over what a request supplies.
	Context map[string]json.RawMessage
	// Expires, unless zero, is when sockets and idle streams that were opened
	// with the credential are closed.
	Expires time.Time
	// Revoked, if set, is asked every [Options.KeepAlive] while such a socket or
	// stream is open, and closes it by returning true.
	Revoked func() bool
}

// withDefaults also refuses what could only fail later, at some client's expense.
func (o Options) withDefaults() (Options, error) {
	for name, value := range map[string]int64{
		"PageSize": int64(o.PageSize), "ListTTL": int64(o.ListTTL), "MaxMessageBytes": o.MaxMessageBytes,
		"MaxJSONDepth": int64(o.MaxJSONDepth), "ReadTimeout": int64(o.ReadTimeout), "KeepAlive": int64(o.KeepAlive),
		"MaxTenantBytes": o.MaxTenantBytes, "MaxTenantStreams": int64(o.MaxTenantStreams),
	} {
		if value < 0 {
			return o, fmt.Errorf("the option %s is negative: give a positive value, or 0 for the default", name)
		}
	}
	if o.PublicURL = strings.TrimRight(o.PublicURL, "/"); o.PublicURL != "" {
		u, err := url.Parse(o.PublicURL)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
			return o, fmt.Errorf("the public URL %q is not of the form https://host[:port][/prefix]", o.PublicURL)
		}
	}
	o.PageSize = cmp.Or(o.PageSize, 1000)
	o.MaxMessageBytes = cmp.Or(o.MaxMessageBytes, 16<<20)
	if o.MaxTenantBytes = cmp.Or(o.MaxTenantBytes, max(256<<20, o.MaxMessageBytes)); o.MaxTenantBytes < o.MaxMessageBytes {
		return o, fmt.Errorf("a tenant's %d bytes (--max-tenant-bytes) cannot hold one message of %d (--max-message-size): raise the first, or lower the second", o.MaxTenantBytes, o.MaxMessageBytes)
	}
	o.MaxTenantStreams = cmp.Or(o.MaxTenantStreams, 50_000)
	o.MaxJSONDepth = cmp.Or(o.MaxJSONDepth, 128)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, 30*time.Second)
	o.KeepAlive = cmp.Or(o.KeepAlive, 15*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, nil
}

package call

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/runner"
	"github.com/callstead/callstead/internal/wire"
	"github.com/callstead/callstead/mcp"
)

// handle is embedded under this name so that Registry exports no field for it.
type handle = runner.Handle //nolint:unused // runner.Of reaches it through an unexported method

// A Registry holds the tools, prompts and resources of a program. They may be
// added and removed while it is served; clients hear of each change.
type Registry struct {
	handle //nolint:unused // as above

	mu         sync.Mutex // orders the writers of middleware
	middleware atomic.Pointer[[]Middleware]
}

// NewRegistry returns an empty registry for a server of that name and version.
func NewRegistry(name, version string) *Registry {
	r := new(Registry)
	runner.Of(r).Info = mcp.Implementation{Name: name, Version: version}
	return r
}

// ServerInfo is what clients are told of a server, beside its name and version.
type ServerInfo struct {
	Title       string
	Description string
	WebsiteURL  string
	Icons       []mcp.Icon
	// Instructions tell a model how to use the server as a whole.
	Instructions string
}

// Describe sets what clients are told of the server. Call it before serving.
func (r *Registry) Describe(s ServerInfo) {
	inner := runner.Of(r)
	inner.Info.Title, inner.Info.Description, inner.Info.WebsiteURL, inner.Info.Icons = s.Title, s.Description, s.WebsiteURL, s.Icons
	inner.Instructions = s.Instructions
}

// RemoveTool removes every version of a tool, and reports whether there was
// one. Handlers that are running finish.
func (r *Registry) RemoveTool(name string) bool { return runner.Of(r).Remove(events.Tool, name) }

// RemovePrompt removes a prompt, and reports whether there was one.
func (r *Registry) RemovePrompt(name string) bool { return runner.Of(r).Remove(events.Prompt, name) }

// RemoveResource removes a resource or a template, and reports whether there was one.
func (r *Registry) RemoveResource(uri string) bool {
	return runner.Of(r).Remove(events.Resource, uri) || runner.Of(r).Remove(events.Template, uri)
}

// ResourceUpdated tells the subscribers of a resource, on every node, that it changed.
func (r *Registry) ResourceUpdated(uri string) { runner.Of(r).ResourceUpdated(uri) }

// A Handler is the rest of a call, as a [Middleware] sees it. It checks the
// arguments and returns what the tool, prompt, resource or completion returned.
type Handler func(c *Context) (any, error)

// A Middleware runs around every attempt of every call. It may return without
// calling next, and may replace the result by anything that the handler could
// have returned, such as a *[mcp.ToolResult] for any tool.
type Middleware func(c *Context, next Handler) (any, error)

// Use adds middleware around all handlers, whenever they were registered. The
// first is the outermost.
func (r *Registry) Use(middleware ...Middleware) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Concat(r.chain(), middleware)
	r.middleware.Store(&all)
}

func (r *Registry) chain() []Middleware {
	if chain := r.middleware.Load(); chain != nil {
		return *chain
	}
	return nil
}

func through(chain []Middleware, c *Context, last Handler) (any, error) {
	if len(chain) == 0 {
		return last(c)
	}
	return chain[0](c, func(c *Context) (any, error) { return through(chain[1:], c, last) })
}

// add registers handler, whose outcome finish puts in the protocol's form.
func (r *Registry) add(entry wire.Entry, handler Handler, finish func(*Context, any, error) *wire.Return) {
	entry.Validates, entry.Scopes = true, slices.Clone(entry.Scopes)
	runner.Of(r).Add(entry, func(run *runner.Run) *wire.Return {
		c := newContext(run)
		out, err := through(r.chain(), c, handler)
		return finish(c, out, err)
	})
}

// must stops a program whose definitions are wrong before it serves anyone.
func must(err error, kind events.Kind, name string) {
	if err != nil {
		panic(fmt.Errorf("call: %s %q: %w", kind, name, err))
	}
}

// Shared is a value that all calls of a process share, such as a database pool.
type Shared[T any] struct{ value atomic.Pointer[T] }

// Lifespan has start run when a node or worker starts to serve r, and stop,
// which may be nil, after the last call. Values start in the order of these
// calls, and stop in reverse. If start fails, so does the node or worker.
//
// Lifespan panics if r is already being served.
func Lifespan[T any](r *Registry, start func(context.Context) (T, error), stop func(context.Context, T) error) *Shared[T] {
	s := new(Shared[T])
	err := runner.Of(r).Lifespan.Add(func(ctx context.Context) (func(context.Context) error, error) {
		value, err := start(ctx)
		if err != nil {
			return nil, err
		}
		s.value.Store(&value)
		if stop == nil {
			return nil, nil
		}
		return func(ctx context.Context) error { return stop(ctx, value) }, nil
	})
	if err != nil {
		panic(fmt.Errorf("call: %w", err))
	}
	return s
}

// Get returns the value. Call it in a handler, or while a later value starts:
// it panics before the value has started.
func (s *Shared[T]) Get() T {
	value := s.value.Load()
	if value == nil {
		panic("call: a shared value was read before it started: call Get inside the handler")
	}
	return *value
}

// Package call is the API of a tool's author.
package call

import (
	"encoding/json"

	"github.com/callstead/callstead/internal/runner"
	"github.com/callstead/callstead/mcp"
)

type handle = runner.Handle

// A Registry holds the tools, prompts and resources of a program.
type Registry struct {
	handle
}

// NewRegistry returns an empty registry for a server of that name and version.
func NewRegistry(name, version string) *Registry {
	r := new(Registry)
	runner.Of(r).Info = mcp.Implementation{Name: name, Version: version}
	return r
}

// A Caller is the verified identity behind a request.
type Caller struct {
	Subject string
	Tenant  string
	Scopes  []string
	Claims  json.RawMessage
}

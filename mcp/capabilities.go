package mcp

import (
	"encoding/json"
	"strings"
)

// Capabilities is a set of things that a client can do for a handler.
type Capabilities uint32

// The capabilities that a handler can depend on.
const (
	CanAskForm       Capabilities = 1 << iota // show the user a form
	CanAskURL                                 // send the user to a URL
	CanSample                                 // ask its model
	CanSampleTools                            // offer tools to its model
	CanSampleContext                          // add its own context to a sampling request
	CanListRoots                              // list its roots
	CanPollTasks                              // take a task in place of a result
)

// capabilityPaths says where a client declares each capability, in bit order.
var capabilityPaths = [][]string{
	{"elicitation", "form"},
	{"elicitation", "url"},
	{"sampling"},
	{"sampling", "tools"},
	{"sampling", "context"},
	{"roots"},
	{"extensions", "io.modelcontextprotocol/tasks"},
}

// Has reports whether c holds all of want.
func (c Capabilities) Has(want Capabilities) bool { return c&want == want }

// String lists the capabilities by their place in the protocol, such as
// "elicitation.form, roots".
func (c Capabilities) String() string {
	var names []string
	for i, path := range capabilityPaths {
		if c.Has(1 << i) {
			names = append(names, strings.Join(path, "."))
		}
	}
	return strings.Join(names, ", ")
}

// MarshalJSON returns the ClientCapabilities object that declares c.
func (c Capabilities) MarshalJSON() ([]byte, error) {
	declared := map[string]map[string]struct{}{}
	for i, path := range capabilityPaths {
		if !c.Has(1 << i) {
			continue
		}
		if declared[path[0]] == nil {
			declared[path[0]] = map[string]struct{}{}
		}
		if len(path) > 1 {
			declared[path[0]][path[1]] = struct{}{}
		}
	}
	return json.Marshal(declared)
}

// UnmarshalJSON reads a ClientCapabilities object, and ignores what it does not know.
func (c *Capabilities) UnmarshalJSON(data []byte) error {
	*c = 0
	if string(data) == "{}" {
		return nil
	}
	var declared map[string]json.RawMessage
	if err := json.Unmarshal(data, &declared); err != nil {
		return err
	}
	for i, path := range capabilityPaths {
		var parts map[string]json.RawMessage
		if json.Unmarshal(declared[path[0]], &parts) != nil || parts == nil {
			continue
		}
		// Clients from before URL questions declare forms with an empty object.
		bareForm := Capabilities(1<<i) == CanAskForm && parts["url"] == nil
		if len(path) == 1 || parts[path[1]] != nil || bareForm {
			*c |= 1 << i
		}
	}
	return nil
}

// Missing returns the error for a request that needs c of a client that lacks it.
func (c Capabilities) Missing() *Error {
	err := Errorf(CodeMissingCapability, "the client did not declare a capability that this request needs: %s", c)
	required, _ := c.MarshalJSON() // maps of strings always marshal
	err.Data = json.RawMessage(`{"requiredCapabilities":` + string(required) + `}`)
	return err
}

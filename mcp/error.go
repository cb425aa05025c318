package mcp

import (
	"encoding/json"
	"fmt"
)

// An Error is a JSON-RPC error. A handler that returns one ends its request
// with that error, where any other error of a tool becomes a result that the
// model can read.
type Error struct {
	Code    int             `json:"code"           msgpack:"code"`
	Message string          `json:"message"        msgpack:"message"`
	Data    json.RawMessage `json:"data,omitempty" msgpack:"data,omitempty"`
}

// Errorf returns an [Error] with the given code and a formatted message.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Error codes of JSON-RPC and of MCP.
const (
	CodeParseError         = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternalError      = -32603
	CodeResourceNotFound   = -32002 // clients of 2026-07-28 get CodeInvalidParams instead
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Error codes of Callstead. MCP asks servers to keep their own codes out of
// the range that JSON-RPC reserves.
const (
	// CodeUnavailable says that the request did nothing and may be sent again.
	CodeUnavailable = -31001
	// CodeLimit says that the request passed a limit, which the message names.
	CodeLimit = -31002
	// CodeForbidden says that the caller lacks a scope.
	CodeForbidden = -31003
	// CodeOutcomeUnknown says that the handler may or may not have done its work.
	CodeOutcomeUnknown = -31004
	// CodeCancelled says that the call was cancelled.
	CodeCancelled = -31005
	// CodeDeadline says that the call ran out of time.
	CodeDeadline = -31006
)

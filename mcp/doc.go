// Package mcp holds the values of the Model Context Protocol that tool authors
// see: content, annotations, sampling messages, log levels and errors.
//
// They have the shape of the newest protocol version. Package transport
// rewrites them for clients of older ones.
package mcp

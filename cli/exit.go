package cli

import (
	"context"
	"errors"
	"fmt"
)

// Scripts rely on these; docs/command-line.md lists them.
const (
	exitOK          = 0
	exitFailed      = 1   // the tool, or the command, ran and failed
	exitUsage       = 2   // the command line is wrong, and nothing was done
	exitUnavailable = 3   // the server is out of reach, or says to retry
	exitRefused     = 4   // the server answered with a protocol error
	exitUnanswered  = 5   // a question had no usable answer
	exitUnknown     = 6   // the call may or may not have taken effect
	exitTimeout     = 124 // as timeout(1) has it
	exitInterrupted = 130 // as shells have it
)

// exitError is an error that chooses the program's exit code.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

func exitf(code int, format string, args ...any) error {
	return exitError{code, fmt.Errorf(format, args...)}
}

func usagef(format string, args ...any) error { return exitf(exitUsage, format, args...) }

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimeout
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	}
	return exitFailed
}

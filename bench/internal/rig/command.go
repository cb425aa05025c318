package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// Main runs a benchmark's command until it ends or is interrupted.
func Main(run func(ctx context.Context, args []string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Pick returns the items that a comma-separated list names, or all if it is empty.
func Pick[T any](list string, items []T, name func(T) string) ([]T, error) {
	if list == "" {
		return items, nil
	}
	var names []string
	for _, item := range items {
		names = append(names, name(item))
	}
	var picked []T
	for want := range strings.SplitSeq(strings.ToLower(list), ",") {
		i := slices.Index(names, strings.TrimSpace(want))
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", want, strings.Join(names, ", "))
		}
		picked = append(picked, items[i])
	}
	return picked, nil
}

// WriteJSON saves v, indented.
func WriteJSON(path string, v any) error {
	b, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(b, '\n'), 0o644)
}

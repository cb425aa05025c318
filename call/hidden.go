package call

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/callstead/callstead/internal/schema"
	"github.com/callstead/callstead/internal/wire"
)

// object reads a JSON object that the transport has checked. Absent means empty.
func object(data json.RawMessage) map[string]any {
	var fields map[string]any
	if len(data) == 0 || schema.Unmarshal(data, &fields) != nil || fields == nil {
		return map[string]any{}
	}
	return fields
}

// Hidden returns the whole hidden context: what the host supplies with a call,
// and the model never sees. It is empty if none came.
func (c *Context) Hidden() map[string]any { return object(c.attempt.run.Start.Hidden) }

// hiddenInputs holds an *input for each type that was asked for.
var hiddenInputs sync.Map

// Hidden returns the hidden context as a T, a struct with the tags of an
// input. Defaults apply and unknown keys are ignored. A required field that is
// missing, or any that is ill-typed, is an error that names it.
func Hidden[T any](c *Context) (T, error) {
	var value T
	in, err := memo(&hiddenInputs, reflect.TypeFor[T](), func(t reflect.Type) (*input, error) { return newInput(t, nil, false) })
	if err == nil {
		err = in.decode(c.attempt.run.Start.Hidden, &value)
	}
	if err != nil {
		return *new(T), fmt.Errorf("hidden context: %w", err)
	}
	return value, nil
}

// HiddenKey returns one key of the hidden context, or fallback if it is absent
// or null. A value that is no T is an error.
func HiddenKey[T any](c *Context, key string, fallback T) (T, error) {
	var fields map[string]*json.RawMessage
	if hidden := c.attempt.run.Start.Hidden; len(hidden) == 0 || json.Unmarshal(hidden, &fields) != nil || fields[key] == nil {
		return fallback, nil
	}
	var value T
	if err := schema.Unmarshal(*fields[key], &value); err != nil {
		return *new(T), fmt.Errorf("hidden context: %q: %w", key, err)
	}
	return value, nil
}

// memo returns what build gave for t the first time that it succeeded.
func memo[V any](cache *sync.Map, t reflect.Type, build func(reflect.Type) (V, error)) (V, error) {
	if known, ok := cache.Load(t); ok {
		return known.(V), nil
	}
	value, err := build(t)
	if err == nil {
		cache.Store(t, value)
	}
	return value, err
}

// A Key names a value that lasts for one attempt of a call, such as what a
// [Middleware] hands to the handler. The value is never stored.
//
//	const account = call.Key[*Account]("account")
type Key[T any] string

// Set gives the key a value.
func (k Key[T]) Set(c *Context, value T) {
	a := c.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.values == nil {
		a.values = map[any]any{}
	}
	a.values[k] = value
}

// Get returns the key's value, and whether it has one.
func (k Key[T]) Get(c *Context) (T, bool) {
	a := c.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	stored, ok := a.values[k]
	value, _ := stored.(T) // a nil interface asserts to nothing
	return value, ok
}

// A SessionKey names a value that lasts as long as the client's session, and
// that any node or worker can read. It is stored as JSON. Protocol version
// 2026-07-28 has no sessions: there every method returns [ErrNoSession].
//
// A replay reads and writes again, unless that is done inside a [Step].
type SessionKey[T any] string

// Get returns the key's value, and whether it has one.
func (k SessionKey[T]) Get(c *Context) (value T, ok bool, err error) {
	data, err := c.session(wire.Session{Key: string(k)})
	if err != nil || len(data) == 0 {
		return value, false, err
	}
	if err := schema.Unmarshal(data, &value); err != nil {
		return *new(T), false, fmt.Errorf("session key %q: %w", string(k), err)
	}
	return value, true, nil
}

// Set gives the key a value.
func (k SessionKey[T]) Set(c *Context, value T) error {
	data, err := schema.Marshal(value)
	if err != nil {
		return fmt.Errorf("session key %q: %w", string(k), err)
	}
	_, err = c.session(wire.Session{Key: string(k), Set: true, Value: data})
	return err
}

// Delete removes the key's value.
func (k SessionKey[T]) Delete(c *Context) error {
	_, err := c.session(wire.Session{Key: string(k), Set: true})
	return err
}

func (c *Context) session(op wire.Session) (json.RawMessage, error) {
	data, err := c.attempt.run.Session(op)
	if err = explain(err); errors.Is(err, ErrUnsupported) {
		return nil, ErrNoSession
	}
	return data, err
}

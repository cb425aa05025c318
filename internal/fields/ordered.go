package fields

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Ordered is a JSON object whose members keep the order they were written in.
type Ordered[T any] []Member[T]

// A Member is one key of an object and its value.
type Member[T any] struct {
	Key   string
	Value T
}

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Ordered[T]) UnmarshalJSON(data []byte) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	open, err := dec.Token()
	if err != nil || open == nil {
		return err
	}
	if open != json.Delim('{') {
		return fmt.Errorf("want a JSON object, not %.40s", data)
	}
	for *o = nil; dec.More(); {
		key, err := dec.Token()
		if err != nil {
			return err
		}
		member := Member[T]{Key: key.(string)}
		if err := dec.Decode(&member.Value); err != nil {
			return err
		}
		*o = append(*o, member)
	}
	return nil
}

// Package codec is the one place where msgpack is written and read.
package codec

import (
	"bytes"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

type encoder struct {
	*msgpack.Encoder
	out appender
}

type appender struct{ b []byte }

func (a *appender) Write(p []byte) (int, error) { a.b = append(a.b, p...); return len(p), nil }
func (a *appender) WriteByte(c byte) error      { a.b = append(a.b, c); return nil }

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.Encoder = msgpack.NewEncoder(&e.out)
	e.UseCompactInts(true)
	return e
}}

// Append appends the msgpack form of v to dst. It is for this module's own
// message types, which always encode: anything else is a bug, and panics.
func Append(dst []byte, v any) []byte {
	e := encoders.Get().(*encoder)
	e.out.b = dst
	if err := e.Encode(v); err != nil {
		panic(err)
	}
	dst, e.out.b = e.out.b, nil
	encoders.Put(e)
	return dst
}

// Marshal returns the msgpack form of v, as [Append] does.
func Marshal(v any) []byte { return Append(nil, v) }

// Unmarshal reads one value from data, which may come from anywhere, into v.
// Unknown fields are skipped.
func Unmarshal(data []byte, v any) error {
	if _, _, err := Next(data); err != nil {
		return err
	}
	return unmarshalChecked(data, v)
}

func unmarshalChecked(data []byte, v any) error {
	d := msgpack.GetDecoder()
	defer msgpack.PutDecoder(d)
	d.Reset(bytes.NewReader(data))
	return d.Decode(v)
}

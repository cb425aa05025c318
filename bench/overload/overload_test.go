package main

import (
	"testing"
	"time"
)

func TestAFloodIsShedAndAnotherTenantServed(t *testing.T) {
	for _, s := range []scenario{
		// The quiet tenant's calls fit its share even if a slow machine has them all in flight at once.
		{name: "small", limit: "max-calls", value: "64", places: 48, size: 100, work: time.Second},
		{name: "large", limit: "max-tenant-bytes", value: "16MiB", places: 16, size: mib, work: time.Second},
	} {
		t.Run(s.name, func(t *testing.T) {
			o, err := s.run(t.Context(), time.Second, false)
			if err == nil {
				err = o.behaved()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestANodeThatRefusesNothingFails(t *testing.T) {
	s := scenario{limit: "max-calls", value: "8", places: 6, size: 100, work: 300 * time.Millisecond}
	o, err := s.run(t.Context(), time.Second, true)
	if err != nil || o.behaved() == nil {
		t.Errorf("got %+v, %v", o, err)
	}
}

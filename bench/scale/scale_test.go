package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func TestShortRunFillsEveryTable(t *testing.T) {
	out := t.TempDir()
	if err := run(t.Context(), []string{"-short", "-out", out}); err != nil {
		t.Fatal(err)
	}
	encoded, err := os.ReadFile(filepath.Join(out, "scale.json"))
	if err != nil {
		t.Fatal(err)
	}
	var tables map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &tables); err != nil {
		t.Fatal(err)
	}
	for _, p := range new(options).parts() {
		var rows []perCall
		if err := json.Unmarshal(tables[p.name], &rows); err != nil || len(rows) < 2 {
			t.Errorf("table %s is %s (%v)", p.name, tables[p.name], err)
		}
		for _, r := range rows {
			// A durable call is stored, and a worker is reached, only through NATS.
			if (r.Work == "durable step" || p.name == "workers") && r.MessagesIn == 0 {
				t.Errorf("%s: no message was counted for %s", p.name, r.Work)
			}
		}
	}
}

package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestBatchesAreStagedInMemoryAndNothingStaysThere(t *testing.T) {
	if _, err := os.Stat(sharedMemory); err != nil {
		t.Skip("this system has no folder in memory")
	}
	withAndWithoutKey(t, func(s *site) {
		must(0, s.StageInMemory("S"))
		dir, _ := stagingOf(filepath.Join(filepath.Dir(s.path()), "..", "batches"))
		first := &nats.Msg{Subject: "s", Header: nats.Header{"Nats-Batch-Id": {"b"}, "Nats-Batch-Sequence": {"1"}}}
		must(s.js.Conn().RequestMsgWithContext(t.Context(), first))
		if staged := must(os.ReadDir(dir)); len(staged) != 1 {
			s.t.Errorf("%s holds %v, want the open batch", dir, staged)
		}
		s.stop()
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			s.t.Errorf("after a stop, looking for %s gives %v", dir, err)
		}
		s.start()
	})
}

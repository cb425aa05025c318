package embedded

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// A lone NATS server stages each atomic batch in a small store of its own, so that it can complete
// the batch after a crash. Making, syncing and removing that store costs five times the sync that
// the batch is for. Callstead's batches need not be whole: each write has its own fence, and none
// is acknowledged before the stream itself is synced. So their folder is a link into memory.

const (
	sharedMemory  = "/dev/shm"
	stagingPrefix = "callstead-batches-"
	stagingLinks  = "jetstream/*/streams/*/batches"
)

// StageInMemory has a stream's batches staged in memory, which takes a system with a folder for that, such as Linux.
// Call it before the stream takes any.
func (s *Server) StageInMemory(stream string) error {
	link := filepath.Join(s.folder.path, "jetstream", server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream, "batches")
	if _, staged := stagingOf(link); staged {
		return nil
	}
	dir, err := os.MkdirTemp(sharedMemory, stagingPrefix)
	if err != nil {
		return err
	}
	_ = os.Remove(link) // the empty folder of another node's batches; anything else fails the link
	if err := os.Symlink(dir, link); err != nil {
		_ = os.Remove(dir)
		return err
	}
	return nil
}

func stagingOf(link string) (dir string, staged bool) {
	dir, _ = os.Readlink(link)
	return dir, filepath.Dir(dir) == sharedMemory && strings.HasPrefix(filepath.Base(dir), stagingPrefix)
}

// unstage removes the links and what they lead to, while NATS does not run. It must precede
// a start, since after a reboot anyone could have made the folder that an old link names.
func (f *folder) unstage() {
	links, _ := fs.Glob(os.DirFS(f.path), stagingLinks) // the pattern is well formed
	for _, name := range links {
		link := filepath.Join(f.path, name)
		if dir, staged := stagingOf(link); staged {
			_, _ = os.RemoveAll(dir), os.Remove(link) // the next batch fails if this matters
		}
	}
}

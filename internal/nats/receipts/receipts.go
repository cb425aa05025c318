// Package receipts notes, in files beside a store, where each journal ends.
//
// A journal that has lost its end looks whole, and one that is lost altogether
// looks as if it had never been. Only a note that is kept elsewhere can tell.
package receipts

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/callstead/callstead/events"
)

// A Receipt says that the store has acknowledged a write to a journal.
type Receipt struct {
	Call string
	Seq  uint64
	// Created tells this call from another that has had the same idempotency key.
	Created events.Time
	// Until is when the journal may be gone, or 0 if it must stay.
	Until events.Time
}

// Removed is the Until of a journal that is being removed now.
const Removed events.Time = 1

// follows orders the receipts of one call, so that the order of the files does not matter.
func (r Receipt) follows(other Receipt) bool {
	return r.Seq > other.Seq || (r.Seq == other.Seq && r.Until == Removed)
}

// Receipts have one size and a checksum each, so that damage to one costs no other.
const (
	callSize    = 26
	receiptSize = callSize + 3*8 + 4
)

func (r Receipt) append(dst []byte) []byte {
	var call [callSize]byte
	copy(call[:], r.Call)
	start := len(dst)
	dst = append(dst, call[:]...)
	for _, n := range []uint64{r.Seq, uint64(r.Created), uint64(r.Until)} {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[start:]))
}

func parse(b []byte) (r Receipt, sound bool) {
	if len(b) < receiptSize || crc32.ChecksumIEEE(b[:receiptSize-4]) != binary.BigEndian.Uint32(b[receiptSize-4:]) {
		return r, false
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(b[callSize+8*i:]) }
	return Receipt{string(bytes.TrimRight(b[:callSize], "\x00")), number(0), events.Time(number(1)), events.Time(number(2))}, true
}

// New receipts go to the file "new". Once that is large it becomes "old", which is merged into "base".
const (
	baseFile, oldFile, newFile = "base", "old", "new"

	mergeFrom = 4 << 20
	// keepExpired outlasts any delay between a write and its receipt, which must not outlive the receipt that ends it.
	keepExpired = time.Minute
)

// A Log is a folder of receipts. It takes none until its first [Log.Reset].
//
// It never waits for the disk. A killed process loses no receipt, and a power
// failure loses the latest, which can only leave a loss unnoticed.
type Log struct {
	dir string
	log *slog.Logger

	// merging is held while the files are read or replaced.
	merging  sync.Mutex
	baseSize int

	mu     sync.Mutex
	file   *os.File
	size   int
	failed bool
	buffer []byte
}

// New returns the log that is kept in dir.
func New(dir string, log *slog.Logger) *Log { return &Log{dir: dir, log: log} }

func (l *Log) path(name string) string { return filepath.Join(l.dir, name) }

// Add stores receipts, in one write.
func (l *Log) Add(all ...Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil || len(all) == 0 {
		return
	}
	data := l.buffer[:0]
	for _, r := range all {
		data = r.append(data)
	}
	l.buffer = data
	// After a failed write the next one goes to the same place, so that the receipts stay aligned.
	_, err := l.file.WriteAt(data, int64(l.size))
	if err == nil {
		l.size += len(data)
	} else if !l.failed {
		l.log.Warn("cannot write a receipt, so a later loss in the store may go unnoticed", "cause", err)
	}
	l.failed = err != nil
}

// Read returns the latest receipt of each call.
func (l *Log) Read() (map[string]Receipt, error) {
	l.merging.Lock()
	defer l.merging.Unlock()
	return l.read(baseFile, oldFile, newFile)
}

func (l *Log) read(names ...string) (map[string]Receipt, error) {
	latest := map[string]Receipt{}
	for _, name := range names {
		data, err := os.ReadFile(l.path(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		damaged := 0
		for b := range slices.Chunk(data, receiptSize) {
			r, sound := parse(b)
			if sound && r.follows(latest[r.Call]) {
				latest[r.Call] = r
			} else if !sound && len(b) == receiptSize {
				damaged++
			}
		}
		if damaged > 0 {
			l.log.Warn("some receipts are damaged, and were skipped", "file", l.path(name), "receipts", damaged)
		}
	}
	return latest, nil
}

// Reset replaces all receipts.
func (l *Log) Reset(all map[string]Receipt) error {
	l.merging.Lock()
	defer l.merging.Unlock()
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	if err := l.writeBase(all); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.beginFile()
}

// Compact drops the receipts that no longer matter, if there are many.
func (l *Log) Compact() error {
	l.merging.Lock()
	defer l.merging.Unlock()
	if rotated, err := l.rotate(); !rotated {
		return err
	}
	all, err := l.read(baseFile, oldFile)
	if err != nil {
		return err
	}
	expired := events.Now().Add(-keepExpired)
	maps.DeleteFunc(all, func(_ string, r Receipt) bool { return r.Until != 0 && r.Until < expired })
	return l.writeBase(all)
}

// rotate reports whether there is an old file to merge.
func (l *Log) rotate() (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil || l.size < max(mergeFrom, l.baseSize) {
		return false, nil
	}
	if _, err := os.Stat(l.path(oldFile)); err == nil {
		return true, nil // the last merge failed
	}
	_ = l.file.Close() // Windows renames no open file, and each write has reported its own error
	l.file = nil
	if err := os.Rename(l.path(newFile), l.path(oldFile)); err != nil {
		return false, err
	}
	err := l.beginFile()
	return err == nil, err
}

func (l *Log) beginFile() error {
	file, err := os.OpenFile(l.path(newFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		l.file, l.size = file, 0
	}
	return err
}

func (l *Log) writeBase(all map[string]Receipt) error {
	data := make([]byte, 0, len(all)*receiptSize)
	for _, r := range all {
		data = r.append(data)
	}
	next := l.path(baseFile + ".next")
	if err := os.WriteFile(next, data, 0o600); err != nil {
		return err
	}
	if err := os.Rename(next, l.path(baseFile)); err != nil {
		return err
	}
	l.baseSize = len(data)
	return os.RemoveAll(l.path(oldFile))
}

// Close makes the log take no more receipts.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = l.file.Close() // each write has reported its own error
		l.file = nil
	}
}

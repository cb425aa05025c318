package embedded

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A site is a data folder with one stream, S, on which a test starts and stops a server.
type site struct {
	t   *testing.T
	cfg Config
	*Server
	js     jetstream.JetStream
	stream jetstream.Stream
}

// withAndWithoutKey runs a test on a stream that holds "text 1" to "text 5".
func withAndWithoutKey(t *testing.T, test func(*site)) {
	for _, key := range []string{"", "sesame"} {
		t.Run("key="+key, func(t *testing.T) {
			t.Parallel()
			s := &site{t: t, cfg: Config{DataDir: t.TempDir(), EncryptionKey: key, Log: slog.New(slog.DiscardHandler)}}
			s.start()
			defer func() { s.stop() }()
			for i := range 5 {
				must(s.js.PublishMsg(t.Context(), &nats.Msg{Subject: "s", Header: nats.Header{"A": {"b"}}, Data: fmt.Append(nil, "text ", i+1)}))
			}
			test(s)
		})
	}
}

func (s *site) start() {
	s.Server = must(Start(s.cfg))
	s.js = must(jetstream.New(must(nats.Connect("", nats.InProcessServer(s.Server), nats.NoReconnect()))))
	s.stream = must(s.js.CreateStream(s.t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, AllowAtomicPublish: true}))
}

func (s *site) stop() {
	s.js.Conn().Close()
	s.Close()
}

func (s *site) path() string { return must(blockFiles(s.cfg.DataDir, "S"))[0] }

// texts returns the numbers of the messages that NATS can read.
func (s *site) texts() (numbers string) {
	for seq := range uint64(6) {
		if msg, err := s.stream.GetMsg(s.t.Context(), seq+1); err == nil {
			numbers += strings.TrimPrefix(string(msg.Data), "text ")
		}
	}
	return numbers
}

func TestAFlippedByteAnywhereCostsOneMessageAndIsReported(t *testing.T) {
	withAndWithoutKey(t, func(s *site) {
		s.stop()
		sound := must(os.ReadFile(s.path()))
		size := len(sound) / 5
		for offset := size; offset < 2*size; offset++ {
			data := slices.Clone(sound)
			data[offset] ^= 0x10
			must(0, os.WriteFile(s.path(), data, 0o600))
			faults := must(checkBlock(s.path(), s.cfg.EncryptionKey, true, false))
			if left := len(must(os.ReadFile(s.path()))); len(faults) != 1 || left != 4*size {
				s.t.Errorf("with byte %d flipped, %d bytes of %d are left, and the faults are %v", offset, left, len(sound), faults)
			}
		}
		s.start()
		if got := s.texts(); got != "1345" || !slices.Equal(s.Damaged, []string{"S"}) {
			s.t.Errorf("the messages are %s, and the damaged streams %q", got, s.Damaged)
		}
	})
}

func TestWriteThatAKillCutShortIsNoDamage(t *testing.T) {
	withAndWithoutKey(t, func(s *site) {
		s.stop()
		sound := must(os.ReadFile(s.path()))
		for length := len(sound) * 4 / 5; length < len(sound); length++ {
			must(0, os.WriteFile(s.path(), sound[:length], 0o600))
			if faults := must(checkBlock(s.path(), s.cfg.EncryptionKey, true, true)); len(faults) > 0 {
				s.t.Errorf("at %d bytes of %d the faults are %v", length, len(sound), faults)
			}
		}
	})
}

func TestWipeLeavesWhatIsKeptAndNothingOfTheRest(t *testing.T) {
	withAndWithoutKey(t, func(s *site) {
		ctx := s.t.Context()
		must(0, s.stream.DeleteMsg(ctx, 1))
		must(0, s.stream.DeleteMsg(ctx, 3))
		must(0, s.Wipe(ctx, "S", 5, func(seq uint64) bool { return seq == 2 || seq == 4 }))
		must(s.js.Publish(ctx, "s", []byte("text 6")))

		b := must(openBlock(s.path(), must(os.ReadFile(s.path())), s.cfg.EncryptionKey))
		if bytes.Count(b.data, []byte("text ")) != 4 || bytes.Contains(b.data, []byte("text 1")) || bytes.Contains(b.data, []byte("text 3")) {
			s.t.Errorf("the block holds %q", b.data)
		}
		// NATS reads the block first by its index, and then without.
		for _, prepare := range []func(string) error{func(string) error { return nil }, dropIndex} {
			s.stop()
			must(0, prepare(s.path()))
			s.start()
			if got := s.texts(); got != "2456" || s.stream.CachedInfo().State.Msgs != 4 || len(s.Damaged) > 0 {
				s.t.Errorf("the messages are %s, the state is %+v, and the damaged streams are %q", got, s.stream.CachedInfo().State, s.Damaged)
			}
		}
	})
}

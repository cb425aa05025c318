package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callstead/callstead/internal/engine/core"
	"github.com/callstead/callstead/internal/test/testbed"
	"github.com/callstead/callstead/mcp"
)

func (s *site) stream(name string) jetstream.Stream {
	return must(s.jetStream().Stream(s.t.Context(), "callstead_"+name))
}

func (s *site) waitEmpty(name string) {
	s.t.Helper()
	stream := s.stream(name)
	s.Eventually(func() error {
		if count := must(stream.Info(s.t.Context())).State.Msgs; count > 0 {
			return fmt.Errorf("%s holds %d messages", name, count)
		}
		return nil
	})
}

// files returns the contents of all files below dir.
func files(dir string) map[string]string {
	all := map[string]string{}
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return all
}

func (s *site) stopNode(n *node) {
	s.t.Helper()
	s.drain(n.Process)
	s.exited(n.Process)
}

func TestFullStoreRefusesNewDurableCallsAndLosesNoOpenOne(t *testing.T) {
	s := newSite(t)
	c := s.client(modern, s.node("--demo", "--journal-size", "8KiB", "--retention", "1s"))
	var open []*stream
	for {
		asked := c.start(tool("guard", fmt.Sprint(len(open))))
		if m := asked.response(); !m.isQuestion() {
			m.has("error.message", "--journal-size").wantError(mcp.CodeUnavailable, "the store is full")
			break
		}
		open = append(open, asked)
		if len(open) > 100 {
			t.Fatal("the store does not fill")
		}
	}
	c.call(echo("plain")).wantText("plain")
	for _, asked := range open {
		c.answer(asked).response().wantText("version 1")
	}
	s.Eventually(func() error {
		if m := c.call(tool("guard", "later")); m.get(text) != "version 1" {
			return fmt.Errorf("the store has no room again: %v", m.body)
		}
		return nil
	})
}

func TestAtTheHardLimitTheNodeIsNotReadyUntilACancelFreesRoom(t *testing.T) {
	s := newSite(t)
	n := s.node("--journal-size", "16KiB")
	c := s.taskClient(n)
	id := c.task(with(tool("guard", "g"), obj{"_meta": obj{"ballast": strings.Repeat("x", 33<<10)}}))
	s.waitGet(n.URL+"/readyz", http.StatusServiceUnavailable, "twice --journal-size")
	c.do("tasks/cancel", obj{"taskId": id}).want("error", "")
	c.waitTask(id, "cancelled")
	s.ready(n)
	s.client(modern, n).call(tool("guard", "later")).wantText("version 1")
}

func TestFullDiskIsReportedAndLosesNoOpenCall(t *testing.T) {
	s, data := newSite(t), t.TempDir()
	s.NeedSignals()
	// A limit on the size of files fails writes as a full disk does, and needs no privilege.
	spec := s.spec("serve", "--demo", "--data", data, "--grace", "1s")
	spec.Program, spec.Args = "sh", append([]string{"-c", `ulimit -f 128 && exec "$0" "$@"`, program}, spec.Args...)
	n := &node{Node: s.Nodes(spec)[0], site: s}
	finish, c := s.openWork(n), s.client(modern, n)
	c.call(keyed(echo(strings.Repeat("x", 256<<10)), "key")).wantError(mcp.CodeUnavailable, "cannot write to its disk")
	s.waitLog(n.Process, "make room")
	s.waitGet(n.URL+"/readyz", http.StatusServiceUnavailable, "cannot write to its disk")
	c.call(echo("plain")).wantText("plain")
	s.stopNode(n)
	finish(s.node("--data", data))
}

func TestStoreThatAnswersNoWriteDoesNotHoldUpAShutdown(t *testing.T) {
	s := newSite(t)
	broker := s.broker(s.brokerOptions())
	s.nats = broker.ClientURL()
	n, conn := s.node("--demo"), s.conn()
	swallowed := must(conn.SubscribeSync("swallowed"))
	s.Must(conn.FlushTimeout(testbed.Patience))
	s.Must(broker.GlobalAccount().AddMapping("callstead.history", swallowed.Subject))
	s.client(modern, n).call(echo("plain")).wantText("plain")
	must(swallowed.NextMsg(testbed.Patience))
	s.stopNode(n)
	s.waitLog(n.Process, "history were not stored")
}

func TestFinishedCallsLeaveTheStore(t *testing.T) {
	s := newNATSSite(t)
	n := s.node("--demo", "--retention", "1s", "--history-age", "2s")
	c := s.client(modern, n)
	c.start(keyed(echo(strings.Repeat("large ", 100_000)), "key")).persist().last.has(text, "large") // a record of two messages
	asked := c.start(tool("guard", "g")).question()
	c.answer(asked).response().wantText("version 1")
	s.waitEmpty("CALLS_0")
	s.waitEmpty("HISTORY")
	c.answer(asked).response().wantError(mcp.CodeInvalidParams, "no such call")
}

func TestUnreadableRecordFailsItsOwnCallOnly(t *testing.T) {
	s := newNATSSite(t)
	n := s.node("--suspend-after", "50ms")
	c := s.taskClient(n)
	damaged, sound := c.task(tool("guard", "damaged")), c.task(tool("guard", "sound"))
	c.waitTask(damaged, "input_required")
	c.waitTask(sound, "input_required")
	s.stopNode(n)
	must(s.conn().Request("callstead.call."+damaged[:1]+"."+damaged, []byte("\xc1 no record"), testbed.Patience))
	s.Must(n.Restart(t.Context()))

	c.do("tasks/get", obj{"taskId": damaged}).wantError(mcp.CodeOutcomeUnknown, "cannot be read")
	if got := c.finishTask(sound); got != "version 1" {
		t.Errorf("the sound call gave %q", got)
	}
	must(n.admin.Erase(t.Context(), core.Erasure{Call: damaged}))
	c.do("tasks/get", obj{"taskId": damaged}).wantError(mcp.CodeInvalidParams, "no such task")
}

// openWork leaves a session and two open calls at a node. The function that it returns finishes them at another.
func (s *site) openWork(n *node) (finish func(*node)) {
	old, c := s.client(legacy, n), s.client(modern, n)
	old.call(tool("visit", "v")).wantText("1")
	asked, task := c.start(tool("guard", "asked")).question(), s.taskClient(n).task(tool("guard", "task"))
	s.taskClient(n).waitTask(task, "input_required")
	return func(n *node) {
		old.at(n).call(tool("visit", "v")).wantText("2")
		c.at(n).answer(asked).response().wantText("version 1")
		s.taskClient(n).finishTask(task)
		s.WaitSteps("asked", "begin", "reserve", "begin", "charge")
	}
}

func TestCopyOfTheDataFolderIsABackup(t *testing.T) {
	s := newSite(t)
	data, backup := t.TempDir(), t.TempDir()
	n := s.node("--data", data)
	finish := s.openWork(n)
	s.stopNode(n)
	s.Must(os.CopyFS(backup, os.DirFS(data)))
	s.Must(os.RemoveAll(data))
	finish(s.node("--data", backup))
}

func TestStreamSnapshotsAreABackup(t *testing.T) {
	s := newNATSSite(t)
	n := s.node()
	finish := s.openWork(n)
	s.stopNode(n)
	from := s.jetStream()
	s.nats = s.broker(s.brokerOptions()).ClientURL()
	for name := range from.StreamNames(t.Context()).Name() {
		copyStream(t, name, from.Conn(), s.conn())
	}
	finish(s.node())
}

// copyStream does what `nats stream backup` and `nats stream restore` do.
func copyStream(t *testing.T, name string, from, to *nats.Conn) {
	ask := func(conn *nats.Conn, subject string, request any) (reply map[string]json.RawMessage) {
		must(0, json.Unmarshal(must(conn.Request(subject, must(json.Marshal(request)), testbed.Patience)).Data, &reply))
		if reply["error"] != nil {
			t.Fatalf("%s: %s", subject, reply["error"])
		}
		return reply
	}
	chunks := must(from.SubscribeSync(nats.NewInbox()))
	snapshot := ask(from, "$JS.API.STREAM.SNAPSHOT."+name, obj{"deliver_subject": chunks.Subject, "no_consumers": true})
	restore := ask(to, "$JS.API.STREAM.RESTORE."+name, obj{"config": snapshot["config"], "state": snapshot["state"]})
	for more := true; more; {
		chunk := must(chunks.NextMsg(testbed.Patience))
		more = len(chunk.Data) > 0
		if chunk.Reply != "" {
			must(0, chunk.Respond(nil))
		}
		must(to.Request(strings.Trim(string(restore["deliver_subject"]), `"`), chunk.Data, testbed.Patience))
	}
}

func TestDataFolderOfANewerFormatIsRefusedUntouched(t *testing.T) {
	s := newSite(t)
	data := t.TempDir()
	s.stopNode(s.node("--data", data))
	s.Must(errors.Join(os.Remove(filepath.Join(data, "lock")), os.WriteFile(filepath.Join(data, "callstead.json"), []byte(`{"format":3,"server":{}}`), 0o600)))
	before := files(data)
	s.refuses("has format 3", "--data", data)
	if !maps.Equal(before, files(data)) {
		t.Error("the folder was changed")
	}
}

func TestStreamsOfANewerFormatAreRefusedUntouched(t *testing.T) {
	s := newNATSSite(t)
	js := s.jetStream()
	meta := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "callstead_META", Metadata: map[string]string{"callstead.format": "3"}}))
	s.refuses("has format 3")
	if streams, msgs := must(js.AccountInfo(t.Context())).Streams, must(meta.Info(t.Context())).State.Msgs; streams != 1 || msgs != 0 {
		t.Errorf("there are now %d streams, and %d messages in the first", streams, msgs)
	}
}

func TestSessionsAndOpenCallsOutliveEveryProcess(t *testing.T) {
	s := newSite(t)
	n := s.node("--shards", "4", "--fsync")
	finish := s.openWork(n)
	s.Must(n.Restart(t.Context()))
	finish(n)
}

func TestIdleSessionLeavesMemoryAndThenExpires(t *testing.T) {
	s := newNATSSite(t)
	n := s.node("--session-idle", "8s")
	c := s.client(legacy, n)
	n.waitMetric("actors", 0)
	c.call(tool("visit", "v")).wantText("1")
	s.waitEmpty("SESSIONS")
	n.waitMetric("actors", 0)
	if m := c.do("ping", nil); m.status != http.StatusNotFound {
		t.Errorf("an expired session got %d %v", m.status, m.body)
	}
}

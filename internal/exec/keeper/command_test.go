package keeper

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	osexec "os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/secret"
)

func TestAHostThatRunsNothingStartsNoKeeper(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	c.Lease(time.Now().Add(time.Hour))
	c.Secrets().AddPassword("a-long-enough-password")
	tree := c.Tree("a")
	_, attachErr := tree.Attach(nil)
	_, reapErr := c.Reap(bounded(t), "a")
	c.Release("a")
	must(t, errors.Join(reapErr, c.KillAll(bounded(t)), tree.WaitGone(bounded(t))))
	if !errors.Is(attachErr, exec.ErrNotHeld) || tree.Alive() || stateOf(t, c, "a") != "" || tree.Stop() != (exec.Ended{}) {
		t.Errorf("a tree that never started is not empty: %v", attachErr)
	}
	if files, _ := os.ReadDir(o.DataDir); c.link.Load() != nil || len(files) > 0 {
		t.Errorf("there is a keeper: %v", files)
	}
}

func TestACommandGetsItsBytesAndFiles(t *testing.T) {
	stdin, toStdin, err := os.Pipe()
	must(t, err)
	fromStdout, stdout, err := os.Pipe()
	must(t, err)
	defer fromStdout.Close()
	s := start(t, newClient(t, Options{}), `cat; printf %s "$0$V" >&2; exit 3`, func(c *exec.Command) {
		c.Argv = append(c.Argv, "\xff")
		c.Env = append(c.Env, "V=\xfe")
		c.Stdin, c.Stdout = stdin, stdout
	})
	_, err = toStdin.WriteString("in")
	must(t, errors.Join(err, toStdin.Close(), stdin.Close(), stdout.Close()))
	if got, err := io.ReadAll(fromStdout); string(got) != "in" {
		t.Errorf("stdout is %q, %v", got, err)
	}
	s.exits(3, "\xff\xfe")
}

func TestACommandInheritsNoIgnoredSignal(t *testing.T) {
	start(t, newClient(t, Options{}), `kill -TERM $$; echo alive`).exits(143, "")
}

func TestAFailedStartKeepsItsCauseAndItsReservation(t *testing.T) {
	c := newClient(t, Options{})
	must(t, c.Reserve("a"))
	for program, want := range map[string]error{"no-such-program": osexec.ErrNotFound, "/no/program": fs.ErrNotExist} {
		tree := c.Tree("a")
		_, err := tree.Start(exec.Command{Argv: []string{program}, Durable: true})
		tree.Stop()
		if !errors.Is(err, want) || !strings.Contains(err.Error(), program) || stateOf(t, c, "a") != exec.Reserved {
			t.Errorf("%s: %v, and the marker is %q", program, err, stateOf(t, c, "a"))
		}
	}
}

func TestAMarkerIsStartedOnce(t *testing.T) {
	c := newClient(t, Options{})
	s := start(t, c, "true", durable)
	s.exits(0, "")
	s.tree.Stop()
	must(t, c.Reserve(s.marker))
	again := sh(s.dir, "true")
	again.Durable = true
	if _, err := c.Tree(s.marker).Start(again); err == nil || stateOf(t, c, s.marker) != exec.Exited {
		t.Errorf("a second start got %v", err)
	}
}

func TestTimeouts(t *testing.T) {
	c := newClient(t, Options{})
	const leaves = `sleep 120 & echo $! >pid`
	timeout := func(job bool) func(*exec.Command) {
		return func(c *exec.Command) { c.Timeout, c.Job = 300*time.Millisecond, job }
	}
	// The load may time a root out that was to exit, so these start again until it has not.
	exited := func(job bool) *script {
		for {
			s := start(t, c, leaves, timeout(job))
			if _, err := s.root.Wait(bounded(t)); !errors.Is(err, exec.ErrTimeout) {
				return s
			}
		}
	}
	call, job := exited(false), exited(true)
	slow := start(t, c, stay, timeout(false))
	slow.fails(exec.ErrTimeout)
	if err := job.tree.WaitGone(bounded(t)); !errors.Is(err, exec.ErrTimeout) {
		t.Errorf("the job ended with %v", err)
	}
	if slow.tree.Alive() || !call.tree.Alive() {
		t.Errorf("alive: the slow root's tree %v, what a call has left %v", slow.tree.Alive(), call.tree.Alive())
	}
}

func TestDurableOutputIsRedacted(t *testing.T) {
	o := served(t)
	o.Secrets = secret.NewList()
	o.Secrets.AddPassword("the-first-secret")
	c := newClient(t, o)
	s := start(t, c, `printf '. the-first'; `+hold+`printf -- '-secret the-later-secret the-la'`, durable)
	eventually(t, "the first piece has been read", func() bool { return s.output.String() == ". " })
	o.Secrets.AddPassword("the-later-secret")
	stateOf(t, c, s.marker) // The keeper has the secret once it has answered.
	crash(t, c)
	s.goOn()
	o.Secrets = nil
	s.attach(newClient(t, o)).exits(0, ". [redacted] [redacted] the-la")
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func TestAFloodArrivesWholeAndIsHeldInPart(t *testing.T) {
	const size = 20 << 20
	c := newClient(t, Options{})
	var all counter
	s := start(t, c, `printf start; head -c 20971512 /dev/zero; printf end`, durable,
		func(c *exec.Command) { c.Output = &all })
	s.exits(0, "")
	again := s.attach(c)
	_, err := again.root.Wait(bounded(t))
	must(t, err)
	text, skipped := again.output.String(), again.output.skipped
	if all.Load() != size || len(text) > maxHeldBlocks*blockSize || int64(len(text))+skipped != size ||
		!strings.HasPrefix(text, "start") || !strings.HasSuffix(text, "end") {
		t.Errorf("%d bytes arrived; %d were held and %d skipped", all.Load(), len(text), skipped)
	}
}

func TestHeldOutputKeepsItsEndsWhenTheRoomIsUsedUp(t *testing.T) {
	const keep = 100_000
	data := make([]byte, 1<<20+1)
	for i := range data {
		data[i] = byte(i % 251)
	}
	var shared atomic.Int64
	const used = maxSharedBlocks - 3
	shared.Store(used)
	var buffers []*held
	for range 2 { // The first takes what is left.
		h := newHeld(keep, &shared)
		h.add(data[:7])
		h.add(data[7:])
		var replay recording
		f := follower{output: &replay}
		h.replay(f.pass)
		head, tail := replay.text.Bytes()[:replay.gapAt], replay.text.Bytes()[replay.gapAt:]
		if len(head) < keep || len(tail) < keep || !bytes.HasPrefix(data, head) ||
			!bytes.Equal(data[len(head)+int(replay.skipped):], tail) || shared.Load() != maxSharedBlocks {
			t.Errorf("held %d and %d bytes, with %d blocks in use", len(head), len(tail), shared.Load())
		}
		buffers = append(buffers, h)
	}
	for _, h := range buffers {
		h.free()
	}
	if shared.Load() != used {
		t.Errorf("%d blocks were not given back", shared.Load()-used)
	}
}

type stuckWriter struct{ entered, leave chan struct{} }

func (w stuckWriter) Write(p []byte) (int, error) {
	close(w.entered)
	<-w.leave
	return 0, io.ErrClosedPipe
}

func TestAStuckOutputDelaysNoOtherCommand(t *testing.T) {
	c := newClient(t, Options{})
	w := stuckWriter{make(chan struct{}), make(chan struct{})}
	defer close(w.leave)
	start(t, c, "exec yes", func(c *exec.Command) { c.Output = w })
	<-w.entered
	start(t, c, "echo fine").exits(0, "fine\n")
	must(t, c.KillAll(bounded(t)))
}

func TestDescriptionIsBounded(t *testing.T) {
	tree := newClient(t, Options{}).Tree("a")
	tree.SetDescription(strings.Repeat("世", 100))
	if got := tree.Describe(); len(got) > maxDescription || !utf8.ValidString(got) || !strings.HasSuffix(got, "世…") {
		t.Errorf("Describe() = %q", got)
	}
}

// BenchmarkCall is to be compared with that of package process.
func BenchmarkCall(b *testing.B) {
	c := New(Options{})
	defer c.Close()
	command := sh("", ":")
	command.Durable = true
	must(b, c.Reserve("first"))
	for b.Loop() {
		tree := c.Tree(uuid.NewString())
		must(b, c.Reserve(tree.Marker()))
		root, err := tree.Start(command)
		must(b, err)
		if _, err := root.Wait(b.Context()); err != nil || tree.Alive() {
			b.Fatal("the call did not end: ", err)
		}
		tree.Stop()
		c.Release(tree.Marker())
	}
}

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

// box returns the pid of the box that takes the site's commands.
func (s *site) box() int {
	s.t.Helper()
	pid, err := strconv.Atoi(s.allows("echo $PPID"))
	must(s.t, err)
	return pid
}

// ended reports whether a process is gone or a zombie.
func ended(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err != nil || strings.Contains(string(stat), ") Z ")
}

func TestABoxStartsCommandsAsTheHostWould(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		syscall.Umask(0o027)
		signal.Ignore(syscall.SIGHUP) // as under nohup
		label, err := os.Open(s.path("work/file"))
		must(t, err)
		defer label.Close()
		c := s.command(`umask; ulimit -a; id -u; id -g; pwd; env; echo "$1"; ls /proc/$$/fd; cat <&5
			grep -E '^(Sig(Ign|Blk)|NoNewPrivs)' /proc/self/status; grep Groups /proc/self/status | wc -w
			[ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && kill -USR1 $$`)
		c.Argv = append(c.Argv, "sh", "not \xff UTF-8 "+strings.Repeat("x", 100<<10))
		c.Env = append(c.Env, "BIG=\xfe"+strings.Repeat("y", 100<<10))
		c.Files = []*os.File{nil, nil, label}
		var outputs []string
		for _, level := range []policy.Level{policy.Off, policy.Host} {
			s.policy.Level = level
			_, err := label.Seek(0, 0)
			must(t, err)
			sh, err := s.try(c)
			must(t, err)
			out, exit := sh.finish(t)
			if exit != signalExit+int(syscall.SIGUSR1) {
				t.Errorf("%s: exit code %d", level, exit)
			}
			outputs = append(outputs, strings.NewReplacer("xxxxxxxxxx", "", "yyyyyyyyyy", "").Replace(out))

			_, err = s.try(Command{Path: s.path("missing"), Argv: []string{"missing"}})
			if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), s.path("missing")) {
				t.Errorf("%s: a missing program: %v", level, err)
			}
		}
		if outputs[0] != outputs[1] {
			t.Errorf("unconfined:\n%s\nin a box:\n%s", outputs[0], outputs[1])
		}
	})
}

func TestAProcessIsAZombieUntilItIsReleased(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		var starts sync.WaitGroup
		for want := range 40 {
			starts.Go(func() {
				sh := s.start("exit " + strconv.Itoa(want))
				if exit, err := sh.Wait(); exit != want || err != nil || syscall.Kill(sh.Pid, 0) != nil {
					t.Errorf("exit code %d, %v; want %d and a zombie", exit, err, want)
				}
				sh.Release()
				until(t, "it is reaped", func() bool { return syscall.Kill(sh.Pid, 0) != nil })
			})
		}
		starts.Wait()
	})
}

func TestALostBoxIsReplaced(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		first := s.box()
		s.allows("kill $PPID; kill -STOP $PPID")
		if s.box() != first {
			t.Error("a signal has ended the box")
		}
		running := s.start("read go; exit 7")
		must(t, syscall.Kill(first, syscall.SIGKILL))
		until(t, "the box has died", func() bool { return syscall.Kill(first, 0) != nil })
		s.refuses("cat home/config/troupe.json", denied)

		running.stdin.Close()
		// An old kernel forgets the code once the new parent has reaped the process.
		if exit, err := running.Wait(); exit != 7 && !errors.Is(err, ErrLost) {
			t.Errorf("a command that outlived its box: exit code %d, %v", exit, err)
		}
		running.Release()
	})
}

func TestIdleBoxesAreLimited(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		busy := s.start("cat")
		var boxes []int
		for i := range maxIdle + 2 {
			s.policy.Group = strconv.Itoa(i)
			boxes = append(boxes, s.box())
		}
		until(t, "the oldest have ended", func() bool { return ended(boxes[0]) && ended(boxes[1]) })
		if _, exit := busy.finish(t); exit != 0 || ended(boxes[3]) {
			t.Errorf("too many have ended; exit code %d", exit)
		}
		s.pool.Close()
		if _, err := s.try(s.command("true")); !errors.Is(err, errClosed) || !ended(boxes[3]) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestABoxEndsWithItsPoolsProcess(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		if os.Getenv("INNER") != "" {
			fmt.Println("box", s.box())
			must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		inner := exec.Command("/proc/self/exe", os.Args[1:]...)
		inner.Env = append(os.Environ(), "INNER=1")
		out, _ := inner.Output()
		_, last, _ := strings.Cut(string(out), "\nbox ")
		box, err := strconv.Atoi(strings.TrimSpace(last))
		must(t, err)
		until(t, "the box has ended", func() bool { return ended(box) })
	})
}

package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchdogName     = "troupe-watchdog"
	watchdogVariable = "TROUPE_WATCHDOG" // holds the name of the host to watch

	// A line on the lifeline is "PID START LIVE" or "lease DEADLINE".
	leaseWord = "lease"

	// maxNap bounds a wait for the deadline, since timeouts stand still while the
	// machine sleeps.
	maxNap = 250 * time.Millisecond
)

func init() {
	if host := os.Getenv(watchdogVariable); host != "" && slices.Equal(os.Args, []string{watchdogName}) {
		watch(host)
		syscall.Exit(0) // The program's exit hooks are not ours to run.
	}
}

// watch is the whole life of the watchdog process.
func watch(host string) {
	closeInherited()
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	orphans := set{scanner: &scanner{table: new(table), match: func(h, _ string) bool { return h == host }}}
	if own := ownCgroup(); own != "" {
		orphans.cgroups = []cgroup{cgroup(own.path(host))}
	}
	(&watcher{trees: &orphans}).follow()
	_ = orphans.kill(context.Background()) // Only the context could fail it.
	for _, c := range orphans.cgroups {
		_ = c.remove() // Or else the next host's sweep does.
	}
}

// A watcher is what the watchdog process knows.
type watcher struct {
	trees   *set
	lease   deadline
	cleared bool   // the lease has run out, and the trees were seen gone since the last line
	partial []byte // the start of a line
}

// follow keeps the lease until the lifeline ends. It reads all that waits before it
// kills, so that it heeds a renewal however late it gets to run.
func (w *watcher) follow() {
	buf := make([]byte, readSize)
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, w.timeout())
		switch {
		case err != nil: // Interrupted.
		case n > 0:
			if n, err = os.Stdin.Read(buf); err != nil {
				return
			}
			w.hear(buf[:n])
		case w.lease.passed() && !w.cleared:
			var members []proc
			if members, w.cleared = w.trees.look(); !w.cleared {
				w.trees.signal(members, syscall.SIGKILL)
			}
		}
	}
}

// timeout returns the milliseconds until there may be work, or -1 for never.
func (w *watcher) timeout() int {
	if w.lease == 0 || w.cleared {
		return -1
	}
	if left := w.lease.left(); left > 0 {
		return int(min(left, maxNap).Milliseconds()) + 1
	}
	return int(endingPoll.Milliseconds())
}

func (w *watcher) hear(text []byte) {
	w.cleared = false // The host may have checked its lease, stalled, and then started a tree.
	w.partial = append(w.partial, text...)
	for {
		line, rest, whole := bytes.Cut(w.partial, []byte("\n"))
		if !whole {
			return
		}
		w.partial = rest
		if _, err := fmt.Sscanf(string(line), leaseWord+" %d", &w.lease); err == nil {
			continue
		}
		var root identity
		var live bool
		if _, err := fmt.Sscan(string(line), &root.pid, &root.start, &live); err != nil {
			continue
		}
		w.trees.roots = slices.DeleteFunc(w.trees.roots, func(other identity) bool { return other == root })
		if live {
			w.trees.roots = append(w.trees.roots, root)
		}
	}
}

// closeInherited closes what the host's own parent passed down, such as a lock
// or a listening socket. Those are the descriptors that survive an exec.
func closeInherited() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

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

	// maxPollTimeout bounds one wait for the deadline. A poll's timeout does not advance while
	// the machine is suspended, but the lease does.
	maxPollTimeout = 250 * time.Millisecond
)

func init() {
	if host := os.Getenv(watchdogVariable); host != "" && slices.Equal(os.Args, []string{watchdogName}) {
		watch(host)
		syscall.Exit(0) // The program's exit hooks are not ours to run.
	}
}

// watch is the main function of the watchdog process.
func watch(host string) {
	closeInherited()
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	w := newWatcher(host, os.Stdin)
	w.follow()
	_ = w.trees.kill(context.Background()) // kill fails only when its context ends.
	for _, c := range w.trees.cgroups {
		_ = c.remove() // If this fails, the next host's sweep removes it.
	}
}

// A watcher is the state of the watchdog process.
type watcher struct {
	lifeline *os.File
	trees    *set // every tree of the host
	lease    deadline
	cleared  bool   // the lease has run out, and the trees were seen gone since the last line
	partial  []byte // the start of a line
}

func newWatcher(host string, lifeline *os.File) *watcher {
	ofHost := func(labelHost, _ string) bool { return labelHost == host }
	trees := &set{scanner: &scanner{table: new(table), match: ofHost}}
	if own := ownCgroup(); own != "" {
		trees.cgroups = []cgroup{cgroup(own.path(host))}
	}
	return &watcher{lifeline: lifeline, trees: trees}
}

// follow enforces the lease until the lifeline ends.
func (w *watcher) follow() {
	buf := make([]byte, readSize)
	for {
		readable, err := w.awaitInput(w.timeout())
		if err != nil {
			continue // A signal interrupted the wait.
		}
		if !readable {
			if expired, members := w.expiredTrees(); expired != nil {
				expired.signal(members, syscall.SIGKILL)
			}
			continue
		}
		n, err := w.lifeline.Read(buf)
		if err != nil {
			return
		}
		w.handleInput(buf[:n])
	}
}

// awaitInput reports whether the lifeline became readable within the timeout.
func (w *watcher) awaitInput(milliseconds int) (bool, error) {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(w.lifeline.Fd()), Events: unix.POLLIN}}, milliseconds)
	return n > 0, err
}

// expiredTrees returns the trees that have outlived the lease, and their live
// members. It returns nil if there is nothing to kill now.
//
// The host may renew the lease and start a tree at any moment, and that tree must
// survive. The host writes the renewal first. So the watcher lists its targets, then
// checks that no line is waiting, and kills only what it listed. For the same reason
// the result names each tree's cgroup and not the host's, which new trees also join.
func (w *watcher) expiredTrees() (*set, []proc) {
	if w.cleared || !w.lease.passed() {
		return nil, nil
	}
	members, gone := w.trees.list()
	if gone {
		w.cleared = true
		return nil, nil
	}
	expired := &set{roots: w.trees.roots}
	for _, host := range w.trees.cgroups {
		expired.cgroups = append(expired.cgroups, host.children()...)
	}
	if readable, err := w.awaitInput(0); readable || err != nil {
		return nil, nil
	}
	return expired, members
}

// timeout returns the milliseconds until there may be work, or -1 for never.
func (w *watcher) timeout() int {
	if w.lease == 0 || w.cleared {
		return -1
	}
	if left := w.lease.left(); left > 0 {
		return int(min(left, maxPollTimeout).Milliseconds()) + 1
	}
	return int(endingPoll.Milliseconds())
}

// handleInput applies the complete lines that the host has sent, and keeps the rest for the next call.
func (w *watcher) handleInput(text []byte) {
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
		if fd <= unix.Stderr {
			continue
		}
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

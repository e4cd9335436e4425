package process

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	watchdogName     = "troupe-watchdog"
	watchdogVariable = "TROUPE_WATCHDOG" // holds the name of the host to watch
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
	orphans.roots = readRoots(os.Stdin)
	_ = orphans.kill(context.Background()) // Only the context could fail it.
	for _, c := range orphans.cgroups {
		_ = c.remove() // Or else the next host's sweep does.
	}
}

// readRoots follows the lifeline to its end and returns the roots still live.
func readRoots(lifeline io.Reader) []identity {
	roots := map[identity]bool{}
	for lines := bufio.NewScanner(lifeline); lines.Scan(); {
		var root identity
		var live bool
		if _, err := fmt.Sscan(lines.Text(), &root.pid, &root.start, &live); err == nil && live {
			roots[root] = true
		} else {
			delete(roots, root)
		}
	}
	return slices.Collect(maps.Keys(roots))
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

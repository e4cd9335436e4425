package hide

import (
	"bytes"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
)

// pollMillis is how often the paths are looked at if the kernel cannot tell of changes.
const pollMillis = 200

// watch covers paths again for the commands that are running, and never returns. It is
// woken by a change of the mounts, and by a new entry in a folder that leads to a target.
func (h *Hider) watch() {
	entries, _ := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK) // A user has only 128 of these.
	sources := []unix.PollFd{{Fd: int32(entries), Events: unix.POLLIN}}
	changes, err := mounts.NewWatch()
	if err == nil {
		sources = append(sources, changes.PollFd())
	}
	events := make([]byte, 16<<10)
	for {
		names, complete := h.watchFolders(entries)
		// After a failure the next command reports it, and does not start.
		failure := h.refresh()
		if failure != nil && changes != nil {
			changes.Changed() // Else a mount that was made on the way would wake us for ever.
		}
		timeout := -1
		if !complete || err != nil {
			timeout = pollMillis
		}
		for {
			_, _ = unix.Poll(sources, timeout)
			n, _ := unix.Read(entries, events)
			named := func(name []byte) bool { return bytes.Contains(events[:n], name) }
			overflowed := n > len(events)/2
			if n <= 0 || overflowed || timeout > 0 || sources[1].Revents != 0 || slices.ContainsFunc(names, named) {
				break
			}
		}
	}
}

// watchFolders watches the nearest folder above each target, and returns the names that
// matter in them, as events spell them.
func (h *Hider) watchFolders(inotify int) (names [][]byte, complete bool) {
	complete = true
	for _, t := range h.targets {
		for entry := t.path; entry != "/"; entry = path.Dir(entry) {
			_, err := unix.InotifyAddWatch(inotify, path.Dir(entry), unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR)
			if !unreachable(err) {
				names = append(names, []byte(path.Base(entry)+"\x00"))
				complete = complete && err == nil
				break
			}
		}
	}
	return names, complete
}

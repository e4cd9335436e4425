package mounts

import (
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const tablePath = "/proc/self/mountinfo"

// A Mount shows the folder or file Root of a file system at Point.
type Mount struct {
	Device      string // the same for all mounts of one file system
	Root, Point string
	// Propagates says that later mounts beneath it also reach copies of the namespace.
	Propagates bool
}

// List returns the mounts.
func List() ([]Mount, error) {
	table, err := os.ReadFile(tablePath)
	escapes := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []Mount
	for line := range strings.Lines(string(table)) {
		const device, root, point, tags = 2, 3, 4, 6
		fields := strings.Split(line, " ")
		if len(fields) > tags {
			mounts = append(mounts, Mount{
				Device:     fields[device],
				Root:       escapes.Replace(fields[root]),
				Point:      escapes.Replace(fields[point]),
				Propagates: strings.HasPrefix(fields[tags], "shared:") || strings.HasPrefix(fields[tags], "master:"),
			})
		}
	}
	return mounts, err
}

// A Watch tells of changes to the mounts. It has a bare descriptor, since Go's poller
// would use up the notice of a change.
type Watch struct{ fd int }

// NewWatch returns a watch on the changes from now on.
func NewWatch() (*Watch, error) {
	fd, err := unix.Open(tablePath, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: tablePath, Err: err}
	}
	return &Watch{fd}, nil
}

// PollFd returns what a poll must wait for. Each change is reported once.
func (w *Watch) PollFd() unix.PollFd { return unix.PollFd{Fd: int32(w.fd), Events: unix.POLLPRI} }

// Changed reports whether there may have been a change since the last call.
func (w *Watch) Changed() bool {
	for {
		n, err := unix.Poll([]unix.PollFd{w.PollFd()}, 0)
		if err != unix.EINTR {
			return n != 0
		}
	}
}

// Close ends the watch.
func (w *Watch) Close() { unix.Close(w.fd) }

package process

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// A table lists processes. It remembers when each one started, so that the
// many that are older than a tree cost a scan no system call of their own.
type table struct {
	mu     sync.Mutex
	starts map[entry]uint64
}

// An entry is a directory of /proc. A reused pid gets a new inode.
type entry struct {
	pid   int
	inode uint64
}

// list returns the processes that started no earlier than since, except those
// in skip.
func (t *table) list(since uint64, skip map[int]bool) ([]proc, error) {
	entries, err := readEntries()
	if err != nil {
		return nil, fmt.Errorf("list /proc: %w", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.starts == nil || len(t.starts) > 4*len(entries) {
		t.starts = make(map[entry]uint64, len(entries))
	}
	var procs []proc
	for _, e := range entries {
		if skip[e.pid] {
			continue
		}
		if start, ok := t.starts[e]; ok && start < since {
			continue
		}
		p, err := readStat(e.pid)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ESRCH):
			procs = append(procs, proc{identity: identity{pid: e.pid}, dead: true})
			continue
		case errors.Is(err, fs.ErrPermission):
			continue // Another user's, hidden by hidepid.
		case err != nil:
			return nil, fmt.Errorf("inspect process %d: %w", e.pid, err)
		}
		if e.inode > 1 { // The kernel says 1 when it has no inode to give.
			t.starts[e] = p.start
		}
		if p.start >= since {
			procs = append(procs, p)
		}
	}
	return procs, nil
}

func readEntries() ([]entry, error) {
	dir, err := unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	const lengthAt, nameAt = 16, 19 // in struct linux_dirent64
	var entries []entry
	var buf [16 << 10]byte
	for {
		n, err := unix.Getdents(dir, buf[:])
		if n <= 0 {
			return entries, err
		}
		for rest := buf[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			name, _, _ := bytes.Cut(rest[nameAt:], []byte{0})
			if name[0] < '1' || name[0] > '9' {
				continue
			}
			if pid, err := strconv.Atoi(string(name)); err == nil {
				entries = append(entries, entry{pid, binary.NativeEndian.Uint64(rest)})
			}
		}
	}
}

func lookup(pid int) (proc, bool) {
	p, err := readStat(pid)
	return p, err == nil
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func readStat(pid int) (proc, error) {
	fd, err := unix.Open(procPath(pid, "stat"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return proc{}, err
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, err := unix.Read(fd, buf[:])
	if err != nil {
		return proc{}, err
	}
	// The fields follow the program's name, which may itself hold ") ".
	const (
		state   = 0
		parent  = 1
		group   = 2
		session = 3
		threads = 17
		start   = 19
	)
	fields := bytes.Fields(buf[bytes.LastIndexByte(buf[:n], ')')+1 : n])
	if len(fields) <= start {
		return proc{}, unix.ESRCH
	}
	number := func(i int) int {
		v, _ := strconv.Atoi(string(fields[i]))
		return v
	}
	ticks, _ := strconv.ParseUint(string(fields[start]), 10, 64)
	return proc{
		identity: identity{pid, ticks},
		parent:   number(parent),
		group:    number(group),
		session:  number(session),
		// A process whose first thread has exited looks like a zombie too.
		dead: bytes.ContainsAny(fields[state], "ZX") && number(threads) <= 1,
	}, nil
}

// readLabels returns text that holds the labels of a process. blank reports
// that it showed no environment, as happens during exec and exit.
func readLabels(pid int) (text string, blank bool) {
	descriptor, _ := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(labelFD)))
	membership, _ := os.ReadFile(procPath(pid, "cgroup"))
	environ, _ := os.ReadFile(procPath(pid, "environ"))
	return descriptor + " " + string(membership) + " " + labelsIn(environ), len(environ) == 0
}

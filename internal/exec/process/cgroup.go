package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/exec/limits"
)

// maxClaims is how often a host tries to create its cgroup before it runs without one.
const maxClaims = 5

// A cgroup is the directory of a version 2 control group. A tree's cgroup is
// OWN/HOST/MARKER, where OWN is the cgroup that the host runs in.
type cgroup string

// ownCgroup returns the cgroup that this process was started in, or "" if none is mounted.
func ownCgroup() cgroup {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return cgroup(limits.Base(string(locateCgroup(string(membership), string(mounts)))))
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func locateCgroup(membership, mounts string) cgroup {
	_, path, _ := strings.Cut("\n"+membership, "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	if path == "" || strings.HasPrefix(path+"/", "/../") {
		return "" // There is none, or it lies outside our cgroup namespace.
	}
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 5 || !strings.Contains(line, " - cgroup2 ") {
			continue
		}
		root, point := mountEscapes.Replace(fields[3]), mountEscapes.Replace(fields[4])
		if rest, ok := strings.CutPrefix(path+"/", strings.TrimSuffix(root, "/")+"/"); ok {
			return cgroup(filepath.Join(point, rest))
		}
	}
	return ""
}

func (c cgroup) path(name string) string { return filepath.Join(string(c), name) }

func (c cgroup) children() []cgroup {
	entries, _ := os.ReadDir(string(c)) // A cgroup that was removed has no children.
	var children []cgroup
	for _, e := range entries {
		if e.IsDir() {
			children = append(children, cgroup(c.path(e.Name())))
		}
	}
	return children
}

// hosts returns the children of c that belong to hosts, live or dead.
func (c cgroup) hosts() []cgroup {
	var hosts []cgroup
	for _, child := range c.children() {
		if hostPattern.MatchString(filepath.Base(string(child))) {
			hosts = append(hosts, child)
		}
	}
	return hosts
}

// populated reports whether a process may be in c or beneath it.
func (c cgroup) populated() bool {
	events, err := os.ReadFile(c.path("cgroup.events"))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return !bytes.Contains(events, []byte("populated 0"))
}

// members lists the live processes in c and beneath it.
func (c cgroup) members() []proc {
	var members []proc
	pids, _ := os.ReadFile(c.path("cgroup.procs")) // Callers ask populated whether c is empty.
	for field := range strings.FieldsSeq(string(pids)) {
		pid, _ := strconv.Atoi(field)
		if p, ok := lookup(pid); ok && !p.dead {
			members = append(members, p)
		}
	}
	for _, child := range c.children() {
		members = append(members, child.members()...)
	}
	return members
}

// kill kills every process in c atomically, so a fork cannot escape it. It does nothing
// on Linux before 5.14, so callers also signal each member.
func (c cgroup) kill() {
	if f, err := os.OpenFile(c.path("cgroup.kill"), os.O_WRONLY, 0); err == nil {
		_, _ = f.WriteString("1")
		f.Close()
	}
}

// remove deletes c and the cgroups beneath it, except those that are in use.
func (c cgroup) remove() error {
	err := syscall.Rmdir(string(c))
	if errors.Is(err, syscall.EBUSY) {
		for _, child := range c.children() {
			_ = child.remove() // If a child stays, the Rmdir below reports it.
		}
		err = syscall.Rmdir(string(c))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove cgroup %s: %w", c, err)
	}
	return nil
}

// sweep removes the empty cgroups that dead hosts left in c. A live host holds
// a lock on its cgroup.
func (c cgroup) sweep() {
	for _, host := range c.hosts() {
		if lock, err := host.lock(); err == nil {
			_ = host.remove() // What still holds processes is left for Reap.
			lock.Close()
		}
	}
}

func (c cgroup) lock() (*os.File, error) {
	f, err := os.Open(string(c))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, fmt.Errorf("lock cgroup %s: %w", c, err)
	}
	return f, nil
}

// claim creates a host's cgroup and returns the lock that keeps sweeps away.
func (c cgroup) claim() (lock *os.File, err error) {
	for range maxClaims {
		if err = os.Mkdir(string(c), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		// Until the cgroup is locked, another host's sweep may remove it as abandoned.
		if lock, err = c.lock(); err == nil {
			if err = probeCgroup(lock); err == nil {
				return lock, nil
			}
			lock.Close()
		}
		time.Sleep(time.Millisecond)
	}
	return nil, errors.Join(err, c.remove())
}

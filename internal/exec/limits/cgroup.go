package limits

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// leaf is the cgroup that Troupe's own processes move to.
	leaf = "troupe.self"

	procs          = "cgroup.procs"
	subtreeControl = "cgroup.subtree_control"

	// maxMoves bounds the attempts to empty a cgroup whose processes fork meanwhile.
	maxMoves = 5
	// maxAncestors bounds the search for a process's origin.
	maxAncestors = 16
)

// Base returns the cgroup that the host was started in, given the one that it is in now.
func Base(own string) string { return strings.TrimSuffix(own, "/"+leaf) }

// handDown enables a controller for the children of base.
func handDown(base, controller string) (err error) {
	if err := obstacle(base, controller); err != nil {
		return err
	}
	if slices.Contains(read(base, subtreeControl), controller) {
		return nil
	}
	if err := os.Mkdir(filepath.Join(base, leaf), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for range maxMoves {
		for _, pid := range slices.DeleteFunc(read(base, procs), isForeign) {
			_ = write(filepath.Join(base, leaf), procs, pid) // It may have ended. If it stays, the next write fails.
		}
		err = write(base, subtreeControl, "+"+controller)
		if !errors.Is(err, syscall.EBUSY) {
			break
		}
	}
	return err
}

// isForeign reports whether a process is there, and neither runs our program nor descends from it.
func isForeign(pid string) bool {
	ours := programOf("self")
	for i := range maxAncestors {
		if programOf(pid) == ours {
			return false
		}
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			return i > 0 || pid == "0" // A process of another pid namespace is listed as 0.
		}
		// The state and the parent follow the name, which may hold anything.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) < 2 {
			break
		}
		pid = fields[1]
	}
	return true
}

// programOf is the same for a keeper and the host that an upgrade has put in the place of its own.
func programOf(pid string) string {
	path, _ := os.Readlink("/proc/" + pid + "/exe")
	return strings.TrimSuffix(path, " (deleted)")
}

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, subtreeControl), unix.W_OK) == nil
}

// read returns the words of a file, and none if it is missing.
func read(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}

// number returns the number in a file, and 0 if it is missing or says "max".
func number(dir, name string) int {
	n, _ := strconv.Atoi(strings.Join(read(dir, name), ""))
	return n
}

// count returns how often an event has happened, by a file of names and numbers.
func count(dir, name, event string) int {
	words := read(dir, name)
	i := slices.Index(words, event)
	if i < 0 || i+1 == len(words) {
		return 0
	}
	n, _ := strconv.Atoi(words[i+1])
	return n
}

// write sends one line to a file of a cgroup. Only the kernel creates those.
func write(dir, name, line string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(line + "\n")
	return err
}

// writeLimit takes 0 for no limit.
func writeLimit(dir, name string, limit int) error {
	if limit == 0 {
		return write(dir, name, "max")
	}
	return write(dir, name, strconv.Itoa(limit))
}

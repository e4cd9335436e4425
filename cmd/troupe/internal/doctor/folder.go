package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/server"
	"github.com/troupe/troupe/persistence"
)

// lowDisk is the room above limits.min_free_bytes under which it is worth a warning.
const lowDisk = 1 << 30

func (e *exam) dataFolder(minFree int) {
	// A host makes the folder, in the nearest one that exists.
	existing := e.DataDir
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		err = unix.Access(existing, unix.R_OK|unix.W_OK|unix.X_OK)
	}
	if err != nil {
		e.note(Failure, "data", "a host cannot write in %s: %v. Choose another folder with --data", existing, err)
		return
	}
	e.host()
	e.format()
	if info, err := os.Stat(server.PasswordFile(e.DataDir)); err == nil && info.Mode()&0o077 != 0 {
		e.note(Warning, "data", "other users may read the password: run chmod 600 on %s", server.PasswordFile(e.DataDir))
	}
	var disk unix.Statfs_t
	if unix.Statfs(existing, &disk) != nil {
		return
	}
	switch free := disk.Bavail * uint64(disk.Bsize); {
	case free < uint64(minFree):
		e.note(Failure, "data", "its disk has %d MiB left, so new work is refused (limits.min_free_bytes)", free>>20)
	case free < uint64(minFree)+lowDisk:
		e.note(Warning, "data", "its disk has only %d MiB left", free>>20)
	}
}

func (e *exam) host() {
	switch record, live, err := server.Find(e.DataDir); {
	case err != nil:
		e.note(Failure, "data", "%v", err)
	case live:
		e.note(OK, "data", "%s is served at %s, by pid %d", e.DataDir, record.URL, record.PID)
	default:
		e.note(OK, "data", "%s can be written, and no host is found there", e.DataDir)
	}
}

func (e *exam) format() {
	path := filepath.Join(e.DataDir, "format")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	switch version, _ := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil:
		e.note(Failure, "data", "%v", err)
	case version < 1:
		e.note(Failure, "data", "%s holds no format version: restore a backup", path)
	case version > persistence.FormatVersion:
		e.note(Failure, "data", "the folder has format version %d, and this release reads up to %d: use a newer troupe", version, persistence.FormatVersion)
	}
}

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

// lowDisk is how close free space may get to limits.min_free_bytes before a warning.
const lowDisk = 1 << 30

func (e *checker) checkDataFolder(minFree int) {
	// A host creates a missing folder, so check the nearest ancestor that exists.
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
		e.add(Failure, "data", "a host cannot write in %s: %v. Choose another folder with --data", existing, err)
		return
	}
	e.checkHost()
	e.format()
	if info, err := os.Stat(server.PasswordFile(e.DataDir)); err == nil && info.Mode()&0o077 != 0 {
		e.add(Warning, "data", "other users may read the password: run chmod 600 on %s",
			server.PasswordFile(e.DataDir))
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(existing, &disk); err != nil {
		return
	}
	switch free := disk.Bavail * uint64(disk.Bsize); {
	case free < uint64(minFree):
		e.add(Failure, "data", "its disk has %d MiB left, so new work is refused (limits.min_free_bytes)", free>>20)
	case free < uint64(minFree)+lowDisk:
		e.add(Warning, "data", "its disk has only %d MiB left", free>>20)
	}
}

func (e *checker) checkHost() {
	record, live, err := server.Find(e.DataDir)
	switch {
	case err != nil:
		e.add(Failure, "data", "%v", err)
	case live:
		e.add(OK, "data", "%s is served at %s, by pid %d", e.DataDir, record.URL, record.PID)
	default:
		e.add(OK, "data", "%s can be written, and no host is found there", e.DataDir)
	}
}

func (e *checker) format() {
	path := filepath.Join(e.DataDir, "format")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	version, _ := strconv.Atoi(strings.TrimSpace(string(text))) // Anything but a number gives 0.
	switch {
	case err != nil:
		e.add(Failure, "data", "%v", err)
	case version < 1:
		e.add(Failure, "data", "%s holds no format version: restore a backup", path)
	case version > persistence.FormatVersion:
		e.add(Failure, "data", "the folder has format version %d, and this release reads up to %d: use a newer troupe",
			version, persistence.FormatVersion)
	}
}

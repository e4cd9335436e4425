package managed

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

// bootID changes when the machine starts. It is empty if the system does not tell.
var bootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
})

// syncAll returns once the disk holds all that was written to the file system of dir. The
// first step hands the data to the drive, and the second empties the drive's cache.
func syncAll(dir string) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return atomicfile.SyncDir(dir)
}

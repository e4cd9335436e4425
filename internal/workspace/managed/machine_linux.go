package managed

import (
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// bootID changes when the machine starts. It is empty if the system does not tell.
var bootID = sync.OnceValue(func() string {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(text))
})

// syncAll returns once the disk holds all that was written to the file system of dir.
func syncAll(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

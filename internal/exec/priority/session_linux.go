package priority

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The kernel lets users other than root change one autogroup in 100 ms, on the whole machine.
	autogroupPause = 110 * time.Millisecond
	autogroupTries = 300
)

var hasAutogroups = sync.OnceValue(func() bool {
	enabled, _ := os.ReadFile("/proc/sys/kernel/sched_autogroup_enabled")
	return bytes.HasPrefix(enabled, []byte("1"))
})

// LowerSession makes the session that pid leads yield to others. Many kernels share the CPU
// equally between sessions, and heed a nice value only within one. It does not wait.
func LowerSession(pid int) {
	if !hasAutogroups() {
		return
	}
	// The folder stays that of this process, even if its pid is used again.
	proc, err := os.OpenRoot("/proc/" + strconv.Itoa(pid))
	if err != nil {
		return
	}
	lowerAutogroup(proc, autogroupTries)
}

func lowerAutogroup(proc *os.Root, tries int) {
	err := proc.WriteFile("autogroup", []byte(strconv.Itoa(niceStep)), 0)
	// The file is closed to us for a moment, until the child of a box has finished its exec.
	early := errors.Is(err, unix.EACCES) && tries == autogroupTries
	if (early || errors.Is(err, unix.EAGAIN)) && tries > 1 {
		time.AfterFunc(autogroupPause, func() { lowerAutogroup(proc, tries-1) })
		return
	}
	proc.Close()
}

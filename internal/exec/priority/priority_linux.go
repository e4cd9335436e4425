package priority

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// oomStep counts a command as if it used half of the machine's memory more.
	oomStep     = 500
	maxOOMScore = 1000
)

// forking is held while this process has a command's OOM score.
var forking sync.Mutex

// Start is [os.StartProcess] for a program that yields to this one. attr may ask for a
// parent-death signal.
func Start(path string, argv []string, attr *os.ProcAttr) (child *os.Process, err error) {
	started := make(chan struct{})
	onNicerThread(func() {
		forking.Lock()
		restore := raiseOOMScore()
		child, err = os.StartProcess(path, argv, attr)
		restore()
		forking.Unlock()
		if err != nil || attr.Sys == nil || attr.Sys.Pdeathsig == 0 {
			close(started)
			return
		}
		// The signal comes when the thread that forked ends, so that must outlast the child.
		pid := child.Pid
		close(started)
		awaitExit(pid)
	})
	<-started
	return child, err
}

// onNicerThread starts f on a thread whose children inherit its nice value. Only root
// could take that back, so the thread ends with f.
func onNicerThread(f func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread stands for the process. While it is held, the next goroutine gets another.
			onNicerThread(f)
			runtime.UnlockOSThread()
			close(locked)
			return
		}
		close(locked)
		// The system call gives 20 less the nice value.
		if inverse, err := unix.Getpriority(unix.PRIO_PROCESS, 0); err == nil {
			_ = unix.Setpriority(unix.PRIO_PROCESS, 0, min(20-inverse+niceStep, maxNice)) // Anyone may be nicer.
		}
		f()
	}()
	<-locked
}

// awaitExit leaves the child for its owner to reap.
func awaitExit(pid int) {
	var info unix.Siginfo
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
}

// raiseOOMScore gives this process a command's score for the moment of a fork. The score is
// not a thread's own, and there is no other way to set it before the child runs.
func raiseOOMScore() (restore func()) {
	const path = "/proc/self/oom_score_adj"
	text, _ := os.ReadFile(path)
	own, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return func() {} // There is no /proc.
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(min(max(own, 0)+oomStep, maxOOMScore))), 0)
	return func() { _ = os.WriteFile(path, text, 0) } // A process may always go back to where it was.
}

package keeper

import (
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/process"
)

const (
	processName = "troupe-keeper"
	// folderVariable holds the folder in which the keeper waits for later hosts, or else noFolder.
	folderVariable = "TROUPE_KEEPER"
	noFolder       = "-"

	// A keeper starts with its first host's socket, and with the one that listens in its folder.
	hostFD     = 3
	listenerFD = 4

	// termLifetime is how long a SIGTERM counts, which may arrive just before the news of the host's end.
	termLifetime = 30 * time.Second
)

func init() {
	if path := os.Getenv(folderVariable); path != "" && slices.Equal(os.Args, []string{processName}) {
		run(path)
		syscall.Exit(0) // The program's exit hooks are not ours to run.
	}
}

// run is the main function of the keeper process.
func run(path string) {
	// A signal that is ignored would stay so in every command. One that is caught does not.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR2)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	terminated := make(chan struct{})
	go relayRecent(signals, terminated)

	first, err := connOf(os.NewFile(hostFD, "host"))
	if err != nil {
		return
	}
	self, _ := process.Identify(os.Getpid())
	h := greet(first)
	var l *listener
	if path != noFolder {
		// The first host has written the record before its hello.
		l = newListener(path, os.NewFile(listenerFD, "listener"), self)
	}
	closeInherited()

	k := newKeeper(self)
	go k.enforceLease()
	for h != nil {
		wait := k.serve(h)
		h = l.awaitHost(wait, terminated)
	}
	// This comes before the listener closes, so that a host which finds no keeper finds the output.
	// A data folder that is being deleted gets no new files.
	if l == nil || !l.folder.erased() {
		k.giveUp()
	}
	k.exit(l)
}

// exit returns when every tree is gone. A cancel that is under way keeps its grace period,
// unless a host comes meanwhile, whose recovery waits for those processes to end.
func (k *keeper) exit(l *listener) {
	gone := make(chan struct{})
	go func() {
		k.shutDown()
		close(gone)
	}()
	late := l.awaitHost(math.MaxInt64, gone)
	l.close()
	if late != nil {
		k.processes.Hurry()
		late.conn.close()
	}
	<-gone
}

// relayRecent drops each signal that is not taken within termLifetime. A stray SIGTERM, such as
// a command's `kill $PPID`, would otherwise end all commands at a crash or an upgrade weeks later.
func relayRecent(signals <-chan os.Signal, recent chan<- struct{}) {
	for range signals {
		select {
		case recent <- struct{}{}:
		case <-time.After(termLifetime):
		}
	}
}

// closeInherited closes what the host's own parent passed down, such as a lock
// or a listening socket. Those are the descriptors that survive an exec.
func closeInherited() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if fd <= unix.Stderr {
			continue
		}
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

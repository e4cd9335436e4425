// Package early catches a host's signals, and after an upgrade does so as soon as Go can.
//
// An exec drops all handlers, and until they are back SIGTERM ends the process at once.
// Go initialises a package when its imports are ready, so this one must import next to nothing.
package early

import (
	"os"
	"os/signal"
	"syscall"
)

// Variable is in the environment of a program that an upgrade has started.
const Variable = "TROUPE_UPGRADE"

var (
	// Stops gets the signals that stop a host.
	Stops = make(chan os.Signal, 2)
	// Upgrades gets SIGUSR2. Those that come while one waits count as that one.
	Upgrades = make(chan os.Signal, 1)
	// stopped gets what Stops does, and is never read.
	stopped = make(chan os.Signal, 1)
)

func init() {
	if os.Getenv(Variable) == "" {
		return
	}
	Catch()
	// Linux names a process after the path of its exec, which was a descriptor's number.
	name := os.Args[0]
	for i, c := range os.Args[0] { // Even package strings would delay this one.
		if c == '/' {
			name = os.Args[0][i+1:]
		}
	}
	if comm, err := os.OpenFile("/proc/self/comm", os.O_WRONLY, 0); err == nil {
		_, _ = comm.WriteString(name) // Only ps and pkill go by it.
		comm.Close()
	}
}

// Catch sends signals to [Stops] and [Upgrades] from now on.
func Catch() {
	NotifyStop(Stops)
	NotifyStop(stopped)
	signal.Notify(Upgrades, syscall.SIGUSR2)
}

// AskForUpgrade does what SIGUSR2 does.
func AskForUpgrade() {
	select {
	case Upgrades <- syscall.SIGUSR2:
	default:
	}
}

// NotifyStop sends c the signals that ask a program to stop.
func NotifyStop(c chan<- os.Signal) {
	signal.Notify(c, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup it is ignored, and must stay so.
		signal.Notify(c, syscall.SIGHUP)
	}
}

// Release undoes Catch before an exec, which would lose a signal that has been caught. It
// reports whether any has asked the host to stop. SIGUSR2 is ignored through the exec.
func Release() (stopping bool) {
	signal.Stop(Stops)
	signal.Stop(stopped)
	signal.Ignore(syscall.SIGUSR2)
	return len(stopped) > 0
}

// Package wire is what a pool and its boxes say to each other.
//
// Both ends are always the same executable, so the messages have no version. On a box's
// control socket they are [Setup] and [Confined], and then a [Call] for each command. That
// brings a socket of its own, on which follow [Turn], [Start], [Started] and [Exited].
// The box reaps the command once the pool has closed that socket.
//
// Nothing is started before the pool has answered Turn. So a pool that has not seen it may
// give up, and take the command to another box.
package wire

import (
	"syscall"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

const (
	// ProgramName is the argv[0] that makes the executable a box.
	ProgramName = "troupe-box"
	// ControlFD is the descriptor of a box's control socket.
	ControlFD = 3
)

// Environ returns the whole environment of a box. A fork that hangs holds one of the two
// threads, and would hold up a collection for ever, so the box collects between forks,
// and otherwise only when it nears the limit.
func Environ() []string { return []string{"GOMAXPROCS=2", "GOGC=off", "GOMEMLIMIT=24MiB"} }

// A Way is a means of confining commands.
type Way string

// The ways.
const (
	Namespaces Way = "namespaces"
	Landlock   Way = "Landlock"
)

// A Kind of box has one level in one way.
type Kind struct {
	Way   Way
	Level policy.Level
}

// Setup tells a new box how to confine itself.
type Setup struct {
	Way    Way
	Policy policy.Policy
}

// Confined answers Setup. It brings the files that the way passes out.
type Confined struct{ Error string }

// Call brings the socket of one command.
type Call struct{}

// Turn says that the box is ready to fork.
type Turn struct{}

// Start is a command. Its texts are bytes, since they need not be UTF-8.
type Start struct {
	Path, Dir []byte
	Argv, Env [][]byte
	FDs       []int // the command's descriptor for each of the files that come with this
	Cgroup    bool  // one more file follows those: the cgroup to start in
}

// Started answers Start. It brings the command's pidfd, where the kernel has those.
type Started struct {
	Pid   int           // in the box's namespace
	Errno syscall.Errno // why the fork or the exec failed
	Error string        // why else nothing was started
}

// Exited says how the command ended.
type Exited struct{ Status syscall.WaitStatus }

// Bytes converts texts for a [Start].
func Bytes(texts []string) [][]byte {
	converted := make([][]byte, len(texts))
	for i, text := range texts {
		converted[i] = []byte(text)
	}
	return converted
}

// Strings undoes [Bytes].
func Strings(texts [][]byte) []string {
	converted := make([]string, len(texts))
	for i, text := range texts {
		converted[i] = string(text)
	}
	return converted
}

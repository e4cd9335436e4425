// Package exec is where a session's programs run.
//
// An [Executor] guarantees that every process belongs to a [Tree] that can be ended whole,
// and found again by its marker after the host has died. Package keeper implements it.
//
// A durable tree outlives its host for a while. Its caller takes these steps:
//
//  1. [Executor.Reserve] the marker, and then journal it.
//  2. [Tree.Start] the command, wait for it, and [Tree.Stop] the tree.
//  3. Journal the result, and then [Executor.Release] the marker.
//
// The next host asks what is [Executor.Held], and goes on with [Tree.Attach].
package exec

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/secret"
)

// Executor starts and ends the processes of a session.
type Executor interface {
	// Tree returns the handle on one call's processes. It starts nothing and does not
	// block. The caller must Stop the tree, or Detach from it.
	Tree(marker string) Tree
	// Reserve notes that a durable tree may be started under marker. Until it is, a later
	// host finds the marker [Reserved]. A reservation that is not used lapses.
	Reserve(marker string) error
	// Held returns the states of those markers that are held. Nothing is known of the others.
	// With no markers it returns all that are held.
	Held(ctx context.Context, markers ...string) (map[string]State, error)
	// Release forgets these markers, and ends what still runs under them. It does not wait.
	Release(markers ...string)
	// Reap kills what a previous owner has left of the trees with these markers, and
	// releases them. It returns nil only once they are seen to be gone.
	Reap(ctx context.Context, markers ...string) (Ended, error)
	// Environ returns the environment that commands start with. It has none of the host's
	// secrets, and lets no editor, pager, browser or password dialog open.
	Environ() []string
	// Secrets gives other programs their environment, and redacts what they print.
	Secrets() *secret.List
}

// A Tree is all the processes of one call. It is safe for concurrent use.
type Tree interface {
	// Marker returns the marker that the tree was made with.
	Marker() string
	// SetDescription labels the tree for people, in at most 200 bytes.
	SetDescription(text string)
	// Describe returns what SetDescription was given, also after an Attach.
	Describe() string
	// Timeout returns that of the latest command, also after an Attach.
	Timeout() time.Duration

	// Start runs c as a root of the tree. A durable tree has only one root. After
	// [ErrLost] the command may have run, and after any other error it has not.
	Start(c Command) (Process, error)
	// Attach follows a durable tree that was started through another handle. output gets
	// what the root has printed from its start, and then follows it; see [Skipper]. If the
	// tree was killed for lack of a host, output still gets its ends, and Wait returns [ErrKilled].
	Attach(output io.Writer) (Process, error)

	// Dial connects to a server that a command of a [policy.Policy.Group] runs on its sandbox's loopback.
	Dial(ctx context.Context, group string, to netip.AddrPort) (net.Conn, error)

	// Alive reports whether any process of the tree is left.
	Alive() bool
	// WaitGone waits until the last process has gone. It returns nil if they ended by themselves
	// or by Stop, and else [ErrTimeout], [ErrKilled], [ErrLost], [ErrDetached] or ctx's error.
	WaitGone(ctx context.Context) error
	// Stop ends the tree: TERM, and KILL after the grace period. It returns only when every
	// process is seen gone. Every call waits for that, and returns the same total. What a
	// durable tree has printed, and its exit code, are held until they are released.
	Stop() Ended
	// Detach leaves a durable tree running for a later Attach, unless a Stop has begun. From
	// then on Stop does nothing. Detach does nothing to another kind of tree.
	Detach()
}

// A Process is a root of a tree.
type Process interface {
	// Wait returns the root's exit code, 128+n for signal n, once all that it wrote is in
	// Output. It does not wait for descendants. If ctx ends first, the process runs on.
	// Its other errors are [ErrTimeout], [ErrKilled] and [ErrLost], after which the whole tree
	// is gone, and [ErrDetached]. After Wait returns, Output is never written again.
	Wait(ctx context.Context) (exit int, err error)
}

// A Command is a program to run. It has no controlling terminal.
type Command struct {
	Argv   []string
	Dir    string
	Env    []string  // the whole environment; the tree adds only its label
	Output io.Writer // gets stdout and stderr; nil discards them

	// Stdin, if set, replaces /dev/null. If Stdout is set, Output gets only stderr.
	// The caller closes its copies once Start has returned.
	Stdin, Stdout *os.File

	// Sandbox confines the command. The zero value confines nothing.
	Sandbox policy.Policy
	// Timeout stops the tree if the root runs for longer, also while there is no host. 0 means never.
	Timeout time.Duration
	// Job makes the Timeout last until the whole tree is gone.
	Job bool
	// Durable lets the tree outlive the host. Its output is redacted, and held for [Tree.Attach].
	Durable bool
	// Secrets are redacted in a durable command's output, besides the host's.
	Secrets []string
	// Keep is how many bytes at each end of a durable command's output are held, however
	// much else is.
	Keep int
}

// A Skipper is an output that wants to know what a replay leaves out. Held output is
// capped, so the middle of a long one may be missing.
type Skipper interface {
	// Skip is called between two writes, in the place of n bytes.
	Skip(n int64)
}

// Ended counts the processes that had to be ended.
type Ended = process.Ended

// State is what has become of a marker that is held.
type State string

const (
	// Reserved means that nothing has been started under the marker.
	Reserved State = "reserved"
	// Running means that the root runs.
	Running State = "running"
	// Exited means that the root has ended by itself or at its timeout. Descendants may still run.
	Exited State = "exited"
	// Killed means that processes were cut short, by a Stop or a lapsed lease.
	Killed State = "killed"
)

var (
	// ErrTimeout means that the tree was stopped at its command's timeout.
	ErrTimeout = errors.New("the command was stopped at its timeout")
	// ErrKilled means that the tree was cut short by a lapsed lease, or through another handle.
	ErrKilled = errors.New("the command was killed before it could finish")
	// ErrLost means that the keeper died or stopped answering, so that the outcome is unknown.
	ErrLost = errors.New("the keeper of the host's commands was lost")
	// ErrDetached means that the tree has been left for a later Attach.
	ErrDetached = errors.New("the command has been left running for the next host")
	// ErrNotHeld is returned by an Attach that finds no started tree.
	ErrNotHeld = errors.New("the keeper does not hold the command")
	// ErrStopped is returned by a Start that comes after Stop, or after the host has closed.
	ErrStopped = process.ErrStopped
	// ErrLeaseOver is returned by a Start that comes after the lease has run out.
	ErrLeaseOver = errors.New("this node's lease has run out, so it may start no process")
)

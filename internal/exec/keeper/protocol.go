package keeper

import (
	"encoding/json"
	"errors"
	"net/netip"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/sandbox"
)

// protocolVersion changes only if a keeper and a host of different versions would misread each other.
const protocolVersion = 1

// An op is what a request asks for.
type op string

const (
	opHello   op = "hello" // Settings; comes first
	opPing    op = "ping"
	opSecrets op = "secrets" // Secrets
	opLease   op = "lease"   // Lease
	opHurry   op = "hurry"
	opKillAll op = "killAll"
	opRetire  op = "retire" // The keeper exits if it holds nothing.
	opLeave   op = "leave"  // Reattach
	opQuit    op = "quit"   // The keeper stops every tree, and exits.

	opReserve op = "reserve" // Marker
	opStart   op = "start"   // Marker and Command, with the output pipe and the command's own files
	opAttach  op = "attach"  // Marker, with the output pipe
	opDetach  op = "detach"  // Marker
	opAlive   op = "alive"   // Marker
	opWait    op = "wait"    // Marker
	opStop    op = "stop"    // Marker

	opHeld    op = "held"    // Markers, or none for all
	opRelease op = "release" // Markers
	opReap    op = "reap"    // Markers
	opDial    op = "dial"    // Group and Address, with a socket on which the connection comes back
)

// A request goes from the host to the keeper, which begins them in order.
type request struct {
	ID    uint64 `json:"id,omitempty"` // 0 asks for no reply
	Op    op     `json:"op"`
	Files int    `json:"files,omitempty"` // how many descriptors come with it

	Marker   string         `json:"marker,omitempty"`
	Markers  []string       `json:"markers,omitempty"`
	Settings *settings      `json:"settings,omitempty"`
	Command  *command       `json:"command,omitempty"`
	Secrets  [][]byte       `json:"secrets,omitempty"`
	Lease    deadline       `json:"lease,omitempty"`
	Reattach time.Duration  `json:"reattach,omitempty"`
	Group    string         `json:"group,omitempty"`
	Address  netip.AddrPort `json:"address,omitzero"`
}

// settings are those of the host that is attached.
type settings struct {
	Protocol  int           `json:"protocol"`
	Grace     time.Duration `json:"grace"`
	Reattach  time.Duration `json:"reattach"`
	Unclaimed time.Duration `json:"unclaimed"`
	Limits    limits.Limits `json:"limits,omitzero"`
	Visit     bool          `json:"visit,omitempty"`
	Remains   []byte        `json:"remains,omitempty"`
}

// A command is an [exec.Command]. What the kernel gets goes as bytes, since JSON would
// change a string that is not UTF-8.
type command struct {
	Path        []byte          `json:"path"`
	Argv        [][]byte        `json:"argv"`
	Dir         []byte          `json:"dir"`
	Env         [][]byte        `json:"env,omitempty"`
	Stdin       bool            `json:"stdin,omitempty"`
	Stdout      bool            `json:"stdout,omitempty"`
	Sandbox     json.RawMessage `json:"sandbox,omitempty"`
	Description string          `json:"description,omitempty"`
	Timeout     time.Duration   `json:"timeout,omitempty"`
	Job         bool            `json:"job,omitempty"`
	Durable     bool            `json:"durable,omitempty"`
	Keep        int             `json:"keep,omitempty"`
	Secrets     [][]byte        `json:"secrets,omitempty"`
}

// A reply answers the request with its ID. One without an ID carries a line of the keeper's log.
type reply struct {
	ID      uint64          `json:"id,omitempty"`
	Failure *failure        `json:"failure,omitempty"`
	Log     json.RawMessage `json:"log,omitempty"`

	Protocol    int                   `json:"protocol,omitempty"`    // hello
	Parting     parting               `json:"parting,omitempty"`     // a refused hello, retire, leave, quit
	PID         int                   `json:"pid,omitempty"`         // start, attach
	Started     uint64                `json:"started,omitempty"`     // start, attach
	Description string                `json:"description,omitempty"` // attach
	Timeout     time.Duration         `json:"timeout,omitempty"`     // attach
	Alive       bool                  `json:"alive,omitempty"`       // alive
	Cut         cause                 `json:"cut,omitempty"`         // wait
	Processes   int                   `json:"processes,omitempty"`   // stop, reap
	Killed      int                   `json:"killed,omitempty"`      // stop, reap
	States      map[string]exec.State `json:"states,omitempty"`      // hello, held, reap
}

// A parting says what the keeper does after its last reply. Without one, the end of the
// connection means that it is lost.
type parting string

const (
	keeperLost  parting = ""
	keeperExits parting = "exits"
	keeperStays parting = "stays" // It waits for another host, or has one.
)

// An exit is the last frame in a command's output pipe.
type exit struct {
	Code    int      `json:"code"`
	Cut     cause    `json:"cut,omitempty"`
	Failure *failure `json:"failure,omitempty"`
	// Gone says that a durable tree has ended whole and by itself, which saves the host two round trips.
	Gone bool `json:"gone,omitempty"`
}

// A cause is why a tree was cut short. It is empty if it was not.
type cause string

const (
	byTimeout cause = "timeout"
	byStop    cause = "stop"
	byKill    cause = "kill"
)

// errBusy refuses a second host.
var errBusy = errors.New("another host is attached to the keeper")

// codes names the errors that a host tells apart.
var codes = map[string]error{
	"busy":      errBusy,
	"leaseOver": exec.ErrLeaseOver,
	"lost":      exec.ErrLost,
	"notHeld":   exec.ErrNotHeld,
	"stopped":   exec.ErrStopped,
}

// A failure is an error on its way to the host.
type failure struct {
	Text  string        `json:"text"`
	Code  string        `json:"code,omitempty"`
	Errno syscall.Errno `json:"errno,omitempty"`
}

// failureOf returns nil if err is nil.
func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	if errors.Is(err, sandbox.ErrLost) {
		err = exec.ErrLost // To the host it is the same, but the text says which process it was.
	}
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	for code, known := range codes {
		if errors.Is(err, known) {
			f.Code = code
		}
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() error {
	if f.Errno != 0 {
		return f.Errno
	}
	return codes[f.Code]
}

// convert turns strings into bytes, or bytes into strings.
func convert[To, From string | []byte](from []From) []To {
	to := make([]To, len(from))
	for i, text := range from {
		to[i] = To(text)
	}
	return to
}

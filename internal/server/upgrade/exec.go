package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/server/upgrade/early"
)

// Protocol is the version of [State]. Raise it if an older program would misread a change.
// A program must go on reading the earlier versions.
const Protocol = 1

// State is what one program leaves to the next.
type State struct {
	// Listener is the bound port. Lock and Record hold the locks on the data folder and host.json.
	Listener, Lock, Record File
	Conns                  []Conn
	// Certificate and Key are what a host with TLS shows to local commands.
	Certificate, Key []byte
	// Counts has the number of upgrades so far, by result.
	Counts map[string]int
	// Again says that another upgrade was asked for during this one.
	Again bool
}

// Conn is a client's connection, with the bytes of it that must be read first.
type Conn struct {
	File   File
	Unread []byte
}

func (s *State) files() []File {
	files := []File{s.Listener, s.Lock, s.Record}
	for _, c := range s.Conns {
		files = append(files, c.File)
	}
	return files
}

// message is a state as it crosses an exec.
type message struct {
	State
	Path string
	// Binary stays open through the exec, since an interpreter must still read a script.
	Binary File
}

// File is an open file, which is encoded as its descriptor.
type File struct{ *os.File }

// MarshalJSON implements [json.Marshaler].
func (f File) MarshalJSON() (text []byte, err error) {
	err = f.control(func(fd uintptr) { text = fmt.Append(nil, fd) })
	return text, err
}

// UnmarshalJSON adopts an inherited descriptor, and keeps it from this process's children.
func (f *File) UnmarshalJSON(text []byte) error {
	fd, err := strconv.Atoi(string(text))
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	f.File = os.NewFile(uintptr(fd), "inherited")
	return nil
}

// control is Fd without its side effect, which makes a socket block.
func (f File) control(use func(fd uintptr)) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(use)
}

func setFlags(files []File, flags int) {
	for _, f := range files {
		// Neither call fails for an open file, and a closed one has failed to encode.
		_ = f.control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETFD, flags) })
	}
}

// Exec replaces this process's program. It returns only if that fails, and the state is then
// as it was.
func (b *Binary) Exec(state *State) error {
	now, err := b.current()
	if err != nil {
		return err
	}
	if !os.SameFile(now, b.checked) || now.Size() != b.checked.Size() || !now.ModTime().Equal(b.checked.ModTime()) {
		return errors.New("it has changed since its check")
	}
	carrier, err := newCarrier()
	if err != nil {
		return err
	}
	defer carrier.Close()
	err = json.NewEncoder(carrier).Encode(message{State: *state, Path: b.program.Path, Binary: File{b.file}})
	if err != nil {
		return err
	}
	env := append(slices.Clone(b.program.Env), fmt.Sprint(early.Variable, "=", carrier.Fd()))

	// No child may be started while the files are inheritable.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	files := append(state.files(), File{b.file}, File{carrier})
	setFlags(files, 0)
	defer setFlags(files, unix.FD_CLOEXEC)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	keepParentDeathSignal()
	return syscall.Exec(pathOf(b.file, b.file.Fd()), b.program.Args, env)
}

// Resume returns how this process was started, and what the previous program has left to it.
// The state is nil unless an upgrade has started this one.
func Resume() (Program, *State, error) {
	descriptor := os.Getenv(early.Variable)
	_ = os.Unsetenv(early.Variable) // It cannot fail on Unix.
	p := Program{Args: os.Args, Env: os.Environ()}
	if descriptor == "" {
		p.Path = locate()
		return p, nil, nil
	}
	m, err := readMessage(descriptor)
	if err != nil {
		return p, nil, fmt.Errorf("read what the previous program has left (only an upgrade may set %s): %w", early.Variable, err)
	}
	m.Binary.Close()
	p.Path = m.Path
	return p, &m.State, nil
}

func readMessage(descriptor string) (m message, err error) {
	var carrier File
	if err := carrier.UnmarshalJSON([]byte(descriptor)); err != nil {
		return m, err
	}
	defer carrier.Close()
	err = json.NewDecoder(io.NewSectionReader(carrier, 0, math.MaxInt64)).Decode(&m)
	return m, err
}

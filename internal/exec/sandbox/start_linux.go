package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// maxStall is how long one start may keep a box that sessions share, while another
// waits. Its program may be on a mount that hangs.
const maxStall = 2 * time.Second

// errNoAnswer says that a box did not take a command, so that another may be asked.
var errNoAnswer = errors.New("the sandbox does not answer")

func (b *client) start(c Command) (*Process, error) {
	var refused func() string
	if b.service.begin != nil {
		refused = b.service.begin()
	}
	conn, err := b.awaitTurn()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	b.taken.Add(1)
	p, err := b.run(conn, c)
	b.answered.Add(1)
	if err != nil {
		conn.Close()
		return nil, err
	}
	p.refused = refused
	return p, nil
}

// awaitTurn returns a new connection, on which the box is ready to take a command.
func (b *client) awaitTurn() (*wire.Conn, error) {
	conn, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	b.sending.Lock()
	err = b.whileBusy(b.control, func() error { return b.control.Send(wire.Call{}, theirs) })
	b.sending.Unlock()
	theirs.Close()
	if err == nil {
		err = b.whileBusy(conn, func() error {
			_, err := conn.Receive(&wire.Turn{})
			return err
		})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// whileBusy waits for an exchange on conn unless one start keeps the box for all of maxStall.
func (b *client) whileBusy(conn *wire.Conn, exchange func() error) error {
	if b.kind.Level == policy.Workspace {
		return exchange() // Another box would part a group from its own processes and ports.
	}
	defer conn.SetDeadline(time.Time{})
	for {
		taken := b.taken.Load()
		conn.SetDeadline(time.Now().Add(maxStall))
		err := exchange()
		if !errors.Is(err, os.ErrDeadlineExceeded) || b.answered.Load() < taken {
			return err
		}
	}
}

func (b *client) run(conn *wire.Conn, c Command) (*Process, error) {
	request := wire.Start{
		Path:   []byte(c.Path),
		Dir:    []byte(c.Dir),
		Argv:   wire.Bytes(c.Argv),
		Env:    wire.Bytes(override(c.Env, b.service.env)),
		Cgroup: c.Cgroup != nil,
	}
	var files []*os.File
	for fd, f := range c.Files {
		if f != nil {
			request.FDs = append(request.FDs, fd)
			files = append(files, f)
		}
	}
	if request.Cgroup {
		files = append(files, c.Cgroup)
	}
	if err := conn.Send(request, files...); err != nil {
		return nil, fmt.Errorf("send the command to its sandbox: %w", err)
	}
	var started wire.Started
	pidfds, err := conn.Receive(&started)
	switch {
	case err != nil:
		return nil, ErrLost
	case started.Errno != 0:
		return nil, &os.PathError{Op: "fork/exec", Path: c.Path, Err: started.Errno}
	case started.Error != "":
		return nil, errors.New(started.Error)
	}
	return b.follow(conn, started.Pid, pidfds)
}

// override returns env with the variables of other in place of its own.
func override(env, other []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(other, func(o string) bool { return strings.HasPrefix(o, name+"=") })
	})
	return append(kept, other...)
}

package keeper

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	osexec "os/exec"
	"syscall"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

// adopt attaches to the keeper that an earlier host has left in f, or else cleans up after it.
func (c *Client) adopt(f folder) {
	defer close(c.adopted)
	defer f.close()
	r, ok := f.read()
	if !ok {
		return
	}
	conn, err := f.dial(r)
	if err != nil {
		// A keeper that still runs is ending its trees, or does so once its record has gone.
		f.erase()
		if !r.keeper().Running() {
			ctx, cancel := context.WithTimeout(context.Background(), c.options.Timeout)
			defer cancel()
			_ = process.ReapOrphans(ctx, r.keeper(), nil) // Recovery finds out what is left.
		}
		return
	}
	l := c.newLink(conn, r.keeper())
	l.outdated = r.Build != thisBuild()
	err = c.greet(l)
	c.barred = errors.Is(err, errBusy)
	if err != nil {
		c.options.Logger.Warn("cannot take over the commands of the previous host", zap.Error(err))
	}
}

// greet makes l the client's link, and tells the keeper all that it has to know.
func (c *Client) greet(l *link) error {
	o := c.options
	r, err := l.call(context.Background(), request{Op: opHello, Settings: &settings{
		Protocol:  protocolVersion,
		Limits:    o.Limits,
		Grace:     o.Grace,
		Reattach:  o.Reattach,
		Unclaimed: o.Unclaimed,
		Visit:     o.Visit,
		Remains:   []byte(c.remains),
	}})
	if err == nil && r.Protocol != protocolVersion {
		err = fmt.Errorf("the keeper speaks protocol %d, and this program %d", r.Protocol, protocolVersion)
	}
	if err != nil {
		l.hangUp()
		<-l.done
		return err
	}
	for marker := range r.States {
		l.track(marker, process.ID{}, true)
	}
	c.links.Go(l.ping)

	c.telling.Lock()
	defer c.telling.Unlock()
	// A failure to send ends the link, which the first command finds out.
	_ = l.send(request{Op: opSecrets, Secrets: convert[[]byte](o.Secrets.Values())})
	if c.lease != 0 {
		_ = l.send(request{Op: opLease, Lease: c.lease})
	}
	if c.hurried {
		_ = l.send(request{Op: opHurry})
	}
	c.link.Store(l)
	return nil
}

// withKeeper calls send with a keeper that takes new trees, which it starts if it has to.
func (c *Client) withKeeper(send func(*link) error) error {
	<-c.settled()
	c.connecting.Lock()
	defer c.connecting.Unlock()
	if c.closed {
		return exec.ErrStopped
	}
	if l := c.link.Load(); l != nil && !l.retire() {
		err := send(l)
		if !errors.Is(err, errUnsent) {
			return err
		}
	}
	l, err := c.spawn()
	if err == nil {
		err = c.greet(l)
	}
	if err != nil {
		// Nothing has been sent, so this must not pass for an ErrLost.
		return errors.New("start the keeper of commands: " + err.Error())
	}
	return send(l)
}

// retire reports whether the keeper is of another build, held nothing, and exits.
func (l *link) retire() bool {
	if !l.outdated || l.isBroken() {
		return false
	}
	r, _ := l.call(context.Background(), request{Op: opRetire}) // A lost keeper is replaced anyway.
	return r.Parting == keeperExits
}

// spawn starts a keeper.
func (c *Client) spawn() (*link, error) {
	conn, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	files, path := []*os.File{theirs}, noFolder
	var f folder
	if c.options.Listen && !c.options.Visit && !c.barred {
		var socket *os.File
		f, socket, err = listen(c.folder)
		if err == nil {
			defer f.close()
			defer socket.Close()
			files, path = append(files, socket), c.folder
		} else {
			c.options.Logger.Warn("commands will not outlive this host", zap.Error(err))
		}
	}
	keeper, err := startProcess(append(c.options.Secrets.Environ(), folderVariable+"="+path), files)
	if err != nil {
		conn.close()
		return nil, err
	}
	if path != noFolder {
		r := record{Token: rand.Text(), PID: keeper.PID, Started: keeper.Started, Build: thisBuild()}
		if err := f.write(r); err != nil {
			c.options.Logger.Warn("commands will not outlive this host", zap.Error(err))
		}
	}
	return c.newLink(conn, keeper), nil
}

func socketPair() (ours *conn, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs = os.NewFile(uintptr(fds[1]), "host")
	if ours, err = connOf(os.NewFile(uintptr(fds[0]), "keeper")); err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// startProcess starts a keeper in a session of its own. files become its descriptors from hostFD on.
func startProcess(environ []string, files []*os.File) (process.ID, error) {
	path, err := executable()
	if err != nil {
		return process.ID{}, err
	}
	cmd := osexec.Command(path)
	cmd.Args = []string{processName}
	cmd.Env = environ
	cmd.Dir = "/"
	cmd.ExtraFiles = files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return process.ID{}, err
	}
	// The ID reaps it, which also works after the host has replaced its program.
	keeper, _ := process.Identify(cmd.Process.Pid)
	return keeper, cmd.Process.Release()
}

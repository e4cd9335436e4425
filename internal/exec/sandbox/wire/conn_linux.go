package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/base/fdpass"
)

const (
	// maxMessage leaves room for the 6 MiB of arguments and environment that Linux allows.
	maxMessage = 16 << 20
	// maxFiles is how many files one message may bring.
	maxFiles = 16
	// finishTimeout is how long Finish waits for a peer that has stalled.
	finishTimeout = time.Second

	headerSize = 4
)

var errTooLarge = errors.New("the message is too large")

// A Conn carries messages and files over a Unix socket. It does without package net, which
// would delay a box's start. One goroutine may send while another receives.
type Conn struct{ socket *os.File }

// Pair returns a connection, and the socket of its other end.
func Pair() (*Conn, *os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return NewConn(os.NewFile(uintptr(fds[0]), "socket")), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// NewConn takes over a socket that [Pair] returned.
func NewConn(socket *os.File) *Conn { return &Conn{socket} }

// Send sends a message with copies of the files.
func (c *Conn) Send(message any, files ...*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > maxMessage || len(files) > maxFiles {
		return errTooLarge
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	rights := fdpass.Encode(files)
	var sent int
	err = c.whenReady(syscall.RawConn.Write, func(fd int) (err error) {
		sent, err = syscall.SendmsgN(fd, frame, rights, nil, syscall.MSG_NOSIGNAL)
		return err
	})
	runtime.KeepAlive(files)
	if err == nil && sent < len(frame) {
		_, err = c.socket.Write(frame[sent:])
	}
	return err
}

// Receive reads the next message, and returns its files, which the caller must close.
func (c *Conn) Receive(message any) ([]*os.File, error) {
	header := make([]byte, headerSize)
	control := fdpass.Buffer(maxFiles)
	var n, controlSize, flags int
	err := c.whenReady(syscall.RawConn.Read, func(fd int) (err error) {
		n, controlSize, flags, _, err = syscall.Recvmsg(fd, header, control, syscall.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil {
		return nil, err
	}
	files := fdpass.Decode(control[:controlSize])
	err = c.readRest(header, n, message)
	if err == nil && flags&syscall.MSG_CTRUNC != 0 {
		err = syscall.EMFILE
	}
	if err != nil {
		fdpass.CloseAll(files)
		return nil, err
	}
	return files, nil
}

// readRest reads a message of whose header n bytes have come.
func (c *Conn) readRest(header []byte, n int, message any) error {
	if _, err := io.ReadFull(c.socket, header[n:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxMessage {
		return errTooLarge
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// whenReady repeats a system call until it does not have to wait.
func (c *Conn) whenReady(poll func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = poll(raw, func(fd uintptr) bool {
		callErr = call(int(fd))
		return !errors.Is(callErr, syscall.EAGAIN)
	})
	if err != nil {
		return err
	}
	return callErr
}

// SetDeadline limits how long Send and Receive wait. The zero time lifts the limit.
func (c *Conn) SetDeadline(t time.Time) { _ = c.socket.SetDeadline(t) }

// AwaitEnd returns once the peer will send no more.
func (c *Conn) AwaitEnd() { _, _ = io.Copy(io.Discard, c.socket) }

// Finish tells the peer that nothing more will come, waits for it to hang up, and closes c.
func (c *Conn) Finish() {
	c.SetDeadline(time.Now().Add(finishTimeout))
	_ = c.whenReady(syscall.RawConn.Write, func(fd int) error { return syscall.Shutdown(fd, syscall.SHUT_WR) })
	c.AwaitEnd()
	c.Close()
}

// Close hangs up.
func (c *Conn) Close() { c.socket.Close() }

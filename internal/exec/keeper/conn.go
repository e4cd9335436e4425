package keeper

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
)

const (
	// maxMessage is well above what the kernel allows a command's arguments and environment.
	maxMessage = 16 << 20
	// maxFiles is the most descriptors that one message carries.
	maxFiles = 3
)

// A conn carries messages, and descriptors with them. Any goroutine may send, and one may receive.
type conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
	lines   *bufio.Scanner
	// arrived has the descriptors of each message that came with some, until they are taken.
	arrived [][]*os.File
}

func newConn(socket *net.UnixConn) *conn {
	c := &conn{socket: socket}
	c.lines = bufio.NewScanner(c)
	c.lines.Buffer(nil, maxMessage)
	return c
}

// connOf takes over a socket's descriptor.
func connOf(f *os.File) (*conn, error) {
	defer f.Close()
	socket, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	return newConn(socket.(*net.UnixConn)), nil
}

// send returns once the kernel has the message, which then arrives even if this process dies.
func (c *conn) send(message any, files ...*os.File) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(line) >= maxMessage {
		return syscall.E2BIG
	}
	line = append(line, '\n')
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	defer runtime.KeepAlive(files)
	c.sending.Lock()
	defer c.sending.Unlock()
	n, _, err := c.socket.WriteMsgUnix(line, rights, nil)
	if err == nil && n < len(line) {
		_, err = c.socket.Write(line[n:])
	}
	return err
}

func (c *conn) receive(message any) error {
	if c.lines.Scan() {
		return json.Unmarshal(c.lines.Bytes(), message)
	}
	if err := c.lines.Err(); err != nil {
		return err
	}
	return io.EOF
}

// Read is for the scanner of lines. It sets aside the descriptors that arrive.
func (c *conn) Read(p []byte) (int, error) {
	const fdSize = 4
	control := make([]byte, syscall.CmsgSpace(maxFiles*fdSize))
	n, controlSize, flags, _, err := c.socket.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	if controlSize == 0 && flags&syscall.MSG_CTRUNC == 0 {
		return n, nil
	}
	// A process that is out of descriptors gets too few, which takeFiles reports.
	var files []*os.File
	messages, _ := syscall.ParseSocketControlMessage(control[:controlSize])
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	c.arrived = append(c.arrived, files)
	return n, nil
}

// takeFiles returns the n descriptors of the message that has just been received.
func (c *conn) takeFiles(n int) ([]*os.File, error) {
	var files []*os.File
	if n > 0 && len(c.arrived) > 0 {
		files = c.arrived[0]
		c.arrived = c.arrived[1:]
	}
	if len(files) != n {
		closeAll(files)
		return nil, fmt.Errorf("the keeper got %d of %d descriptors: %w", len(files), n, syscall.EMFILE)
	}
	return files, nil
}

// close is for the goroutine that receives. Others close the socket.
func (c *conn) close() {
	c.socket.Close()
	for _, files := range c.arrived {
		closeAll(files)
	}
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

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

	"github.com/troupe/troupe/internal/base/fdpass"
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
	rights := fdpass.Encode(files)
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
	control := fdpass.Buffer(maxFiles)
	n, controlSize, flags, _, err := c.socket.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	if controlSize == 0 && flags&syscall.MSG_CTRUNC == 0 {
		return n, nil
	}
	// A process that is out of descriptors gets too few, which takeFiles reports.
	c.arrived = append(c.arrived, fdpass.Decode(control[:controlSize]))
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
		fdpass.CloseAll(files)
		return nil, fmt.Errorf("the keeper got %d of %d descriptors: %w", len(files), n, syscall.EMFILE)
	}
	return files, nil
}

// close is for the goroutine that receives. Others close the socket.
func (c *conn) close() {
	c.socket.Close()
	for _, files := range c.arrived {
		fdpass.CloseAll(files)
	}
}

package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/isolate"
	"github.com/troupe/troupe/internal/exec/sandbox/sockets"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// maxResets is how many packets one look at a box's closed ports reads.
const maxResets = 1024

// A boxNetwork listens and dials in a box's network. Only root could enter that, so the
// box makes the sockets. It is safe for concurrent use.
type boxNetwork struct {
	mu   sync.Mutex
	conn *wire.Conn
}

func (n *boxNetwork) socket(request isolate.Socket) (*os.File, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conn.SetDeadline(time.Now().Add(setUpTimeout))
	var made isolate.Made
	var files []*os.File
	err := n.conn.Send(request)
	if err == nil {
		files, err = n.conn.Receive(&made)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		n.conn.Close() // A late answer would be taken for that of the next request.
	}
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, os.NewSyscallError("socket", made.Errno)
	}
	return files[0], nil
}

// swap puts a socket of the box in the place of the one that package net has just made.
func (n *boxNetwork) swap(network, _ string, raw syscall.RawConn) error {
	request := isolate.Socket{Family: unix.AF_INET}
	if network == "tcp6" {
		request.Family = unix.AF_INET6
	}
	socket, err := n.socket(request)
	if err != nil {
		return err
	}
	defer socket.Close()
	theirs := int(socket.Fd())
	controlErr := raw.Control(func(fd uintptr) {
		err = errors.Join(
			unix.SetNonblock(theirs, true),
			unix.SetsockoptInt(theirs, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			unix.Dup3(theirs, int(fd), unix.O_CLOEXEC),
		)
	})
	return errors.Join(controlErr, err)
}

func (n *boxNetwork) listen(on netip.AddrPort) (net.Listener, error) {
	return (&net.ListenConfig{Control: n.swap}).Listen(context.Background(), "tcp", on.String())
}

func (n *boxNetwork) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return (&net.Dialer{Control: n.swap}).DialContext(ctx, "tcp", to.String())
}

// watchResets returns a socket that gets each answer to a connection to a closed port. The
// kernel queues that before the connect fails, so it is there by the time the command ends.
func (n *boxNetwork) watchResets() (*os.File, error) {
	socket, err := n.socket(isolate.Socket{Family: unix.AF_INET, Raw: true})
	if err != nil {
		return nil, err
	}
	const sequenceAt, flagsAt, resetAndAck = 4, 13, 0x14
	filter := []unix.SockFilter{
		{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, // the length of the IP header
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: resetAndAck, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: sequenceAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0, Jf: 1}, // There never was a connection.
		{Code: unix.BPF_RET | unix.BPF_K, K: 0xffff},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.SetsockoptSockFprog(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, program); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// closedPorts returns the ports that resets has told of since the last call.
func closedPorts(resets *os.File) (ports []uint16) {
	var packet [64]byte // An IP header has at most 60 bytes, and the source port follows it.
	for range maxResets {
		if _, _, err := unix.Recvfrom(int(resets.Fd()), packet[:], unix.MSG_DONTWAIT); err != nil {
			break
		}
		ports = append(ports, binary.BigEndian.Uint16(packet[4*(packet[0]&0xf):]))
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// listeningPorts returns the TCP ports on which the machine listens.
func listeningPorts() (ports []uint16) {
	for _, server := range sockets.TCPServers() {
		ports = append(ports, server.Address.Port())
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

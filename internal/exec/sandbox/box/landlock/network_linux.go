package landlock

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/sockets"
)

const (
	// maxUnused limits the TCP sockets that we keep until they are connected or bound.
	maxUnused = 128
	// maxListeners limits the listening sockets of a group.
	maxListeners = 4096
	// maxRefused limits the refused connections that are kept until [Sandbox.Refused] is called.
	maxRefused = 8
)

var (
	localhost4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	localhost6 = netip.IPv6Loopback()
)

// network decides where the commands of one group may connect. It is safe for concurrent use.
type network struct {
	mu              sync.Mutex
	listed, refused []netip.AddrPort
	// unused has our copies of new TCP sockets, the oldest first. A container's usual
	// seccomp profile does not let us take a descriptor from a command later.
	unused    []unusedSocket
	listeners map[uint64]bool // by inode
}

type unusedSocket struct {
	inode uint64
	fd    int
}

// newTCP returns a socket that is tied to the loopback device, which only CAP_NET_RAW could undo.
// So a server that listens on all addresses cannot be reached from another machine.
func newTCP(family, flags int) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|flags&unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.BindToDevice(fd, "lo"); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// socket(family, type, protocol) makes a TCP socket. The filter sends no other kind here.
func socket(c *call) error {
	fd, err := newTCP(c.int(0), c.int(1))
	if err != nil {
		return err
	}
	theirs, err := c.give(fd, c.int(1))
	if err != nil {
		unix.Close(fd)
		return err
	}
	c.network.keep(fd)
	return c.returns(theirs)
}

func (n *network) keep(fd int) {
	inode, _ := socketInode(ownLink(fd)) // It is a socket.
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.unused) == maxUnused {
		unix.Close(n.unused[0].fd)
		n.unused = slices.Delete(n.unused, 0, 1)
	}
	n.unused = append(n.unused, unusedSocket{inode, fd})
}

// take returns our copy of a socket, which the caller must close.
func (n *network) take(inode uint64) (fd int, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.unused, func(s unusedSocket) bool { return s.inode == inode })
	if i < 0 {
		return -1, false
	}
	fd = n.unused[i].fd
	n.unused = slices.Delete(n.unused, i, i+1)
	return fd, true
}

// forget closes our copy of a socket, which would keep its port in use.
func (n *network) forget(inode uint64) {
	if fd, ok := n.take(inode); ok {
		unix.Close(fd)
	}
}

func socketInode(link string) (inode uint64, err error) {
	target, err := readlink(link)
	if errors.Is(err, unix.ENOENT) {
		return 0, unix.EBADF
	}
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err != nil {
		return 0, unix.ENOTSOCK
	}
	return inode, nil
}

// listenOn(fd, backlog) notes that a server is the group's. It refuses nothing, so the kernel may go on.
func listenOn(c *call) error {
	inode, err := socketInode(c.link(c.int(0)))
	if err != nil || !c.waiting() {
		return errProceed
	}
	n := c.network
	n.forget(inode)
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.listeners) == maxListeners {
		live := map[uint64]bool{}
		for _, s := range slices.Concat(sockets.TCPServers(), sockets.Unix()) {
			live[s.Inode] = true
		}
		maps.DeleteFunc(n.listeners, func(inode uint64, _ bool) bool { return !live[inode] })
	}
	if len(n.listeners) == maxListeners {
		return unix.ENOBUFS
	}
	n.listeners[inode] = true
	return errProceed
}

// owns reports whether there are servers, and all of them are the group's.
func (n *network) owns(servers []sockets.Socket) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(s sockets.Socket) bool { return !n.listeners[s.Inode] })
}

// check returns the error that a network of the group's own would give for a connection.
func (n *network) check(to netip.AddrPort) error {
	if !to.Addr().IsLoopback() {
		n.refuse(to)
		return unix.ENETUNREACH
	}
	if n.lists(to) {
		return nil
	}
	servers := sockets.ServersAt(to)
	if n.owns(servers) {
		return nil
	}
	if len(servers) > 0 {
		n.refuse(to)
	}
	return unix.ECONNREFUSED
}

func (n *network) lists(to netip.AddrPort) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.listed, to) || slices.Contains(n.listed, netip.AddrPortFrom(to.Addr(), 0))
}

func (n *network) refuse(to netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.refused) < maxRefused && !slices.Contains(n.refused, to) {
		n.refused = append(n.refused, to)
	}
}

// Open lets commands connect to addresses on loopback, where port 0 stands for every port.
// It is for the level workspace only, as are Serves and Refused.
func (s *Sandbox) Open(addresses ...netip.AddrPort) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	s.network.listed = append(s.network.listed, addresses...)
}

// Serves reports whether a connection to an address would reach a server that a command has started.
func (s *Sandbox) Serves(to netip.AddrPort) bool {
	return to.Addr().IsLoopback() && s.network.owns(sockets.ServersAt(to))
}

// Refused returns where commands have been kept from connecting since the last call.
func (s *Sandbox) Refused() []netip.AddrPort {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	refused := s.network.refused
	s.network.refused = nil
	return refused
}

package landlock

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/sockets"
)

// address copies the address of f(fd, address, size), and returns its family and what follows that.
func (c *call) address() (family int, rest []byte, err error) {
	if size := c.int(2); size < 2 || size > unix.SizeofSockaddrAny+16 {
		return 0, nil, unix.EINVAL
	}
	data, err := c.read(c.args[1], c.int(2))
	return int(binary.NativeEndian.Uint16(data)), data[2:], err
}

// connect(fd, address, size) is never left to the kernel, which would read the address again.
func connect(c *call) error {
	inode, err := socketInode(c.link(c.int(0)))
	if err != nil {
		return err
	}
	family, address, err := c.address()
	switch {
	case err != nil:
		return err
	case family == unix.AF_UNIX && len(address) > 0:
		return c.connectUnix(inode, address)
	case family == unix.AF_INET && len(address) >= 6:
		return c.connectTCP(inode, netip.AddrFrom4([4]byte(address[2:])), binary.BigEndian.Uint16(address))
	case family == unix.AF_INET6 && len(address) >= 22:
		return c.connectTCP(inode, netip.AddrFrom16([16]byte(address[6:])), binary.BigEndian.Uint16(address))
	}
	return unix.EAFNOSUPPORT
}

func (c *call) connectTCP(inode uint64, addr netip.Addr, port uint16) error {
	switch addr {
	case netip.IPv4Unspecified():
		addr = localhost4
	case netip.IPv6Unspecified():
		addr = localhost6
	}
	if err := c.network.check(netip.AddrPortFrom(addr.Unmap(), port)); err != nil {
		return err
	}
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: addr.As16(), Port: int(port)})
	if addr.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: addr.As4(), Port: int(port)}
	}
	if fd, ok := c.network.take(inode); ok {
		defer unix.Close(fd)
		return dial(fd, to)
	}
	// The socket has been bound or has waited long, or this is how its program asks whether it is connected.
	if sockets.IsConnected(inode) {
		return unix.EISCONN
	}
	fd, err := newTCP(family, 0)
	if err != nil {
		return err
	}
	return c.substitute(fd, func() error { return dial(fd, to) })
}

func dial(fd int, to unix.Sockaddr) error {
	for {
		if err := unix.Connect(fd, to); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// substitute prepares fd, puts it in the place of the socket in the call's first argument, and closes it.
func (c *call) substitute(fd int, prepare func() error) error {
	defer unix.Close(fd)
	flags := c.describe(c.int(0)).number("flags", 8)
	if err := unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0); err != nil {
		return err
	}
	result := prepare()
	if result != nil && !errors.Is(result, unix.EINPROGRESS) {
		return result
	}
	if err := c.replace(c.int(0), fd, flags); err != nil {
		return err
	}
	return result
}

// newUnix returns a new Unix socket of the same kind as another.
func newUnix(like uint64) (int, error) {
	all := sockets.Unix()
	i := slices.IndexFunc(all, func(s sockets.Socket) bool { return s.Inode == like })
	if i < 0 {
		return -1, unix.EAFNOSUPPORT
	}
	return unix.Socket(unix.AF_UNIX, all[i].Kind|unix.SOCK_CLOEXEC, 0)
}

// connectUnix connects to a socket in a folder that the group can write, or to an abstract one of the group's.
func (c *call) connectUnix(inode uint64, address []byte) error {
	name := "@" + string(address[1:])
	if address[0] == 0 {
		shown := strings.ReplaceAll(name, "\x00", "@")
		servers := slices.DeleteFunc(sockets.Unix(), func(s sockets.Socket) bool { return s.Name != shown || !s.Listens })
		if strings.ContainsFunc(name, unicode.IsSpace) || !c.network.owns(servers) {
			return unix.ECONNREFUSED
		}
	} else {
		p, err := c.resolve(unix.AT_FDCWD, unix.ByteSliceToString(address), true)
		switch {
		case err != nil:
			return err
		case p.missing:
			return unix.ENOENT
		case c.layout.allowed(p.path) < writable:
			return unix.EACCES
		}
		server, err := openExactly(unix.AT_FDCWD, p.path, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer unix.Close(server)
		name = ownLink(server)
	}
	fd, err := newUnix(inode)
	if err != nil {
		return err
	}
	return c.substitute(fd, func() error {
		return c.act(func(uint32) error { return dial(fd, &unix.SockaddrUnix{Name: name}) })
	})
}

// bind(fd, address, size) may be left to the kernel, since Landlock checks the making of a
// socket's file, and at the level workspace a TCP socket is tied to loopback.
func bind(c *call) error {
	inode, err := socketInode(c.link(c.int(0)))
	if err != nil {
		return errProceed
	}
	if c.network != nil {
		c.network.forget(inode)
	}
	family, address, err := c.address()
	if err != nil || family != unix.AF_UNIX {
		return errProceed
	}
	p, err := c.resolve(unix.AT_FDCWD, unix.ByteSliceToString(address), false)
	if err != nil || !p.missing || !c.inGap(p) || c.mayEnter(p) != nil {
		return errProceed
	}
	fd, err := newUnix(inode)
	if err != nil {
		return err
	}
	return c.substitute(fd, func() error {
		return c.inFolder(p, func(dir int, name string, umask uint32) error {
			// The socket's file gets the socket's own mode.
			if err := unix.Fchmod(fd, 0o777&^umask); err != nil {
				return err
			}
			return unix.Bind(fd, &unix.SockaddrUnix{Name: ownLink(dir) + "/" + name})
		})
	})
}

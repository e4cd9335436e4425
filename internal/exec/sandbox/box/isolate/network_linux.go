package isolate

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// Socket asks the box for a new TCP socket. That stays in the box's network, whoever uses it.
type Socket struct {
	Family int
	Raw    bool // It gets a copy of each packet.
}

// Made answers Socket, and brings the socket unless it has an error.
type Made struct{ Errno unix.Errno }

func serveSockets(conn *wire.Conn) {
	for {
		var request Socket
		if _, err := conn.Receive(&request); err != nil {
			return
		}
		kind := unix.SOCK_STREAM
		if request.Raw {
			kind = unix.SOCK_RAW
		}
		fd, err := unix.Socket(request.Family, kind|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			_ = conn.Send(Made{Errno: errno}) // If the pool has hung up, the next Receive says so.
			continue
		}
		socket := os.NewFile(uintptr(fd), "socket")
		_ = conn.Send(Made{}, socket)
		socket.Close()
	}
}

func startLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)
	request, _ := unix.NewIfreq("lo") // The name is short enough.
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bring up loopback", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

package landlock

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain is also a small client, for the calls that no program on every machine makes.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "client" {
		os.Exit(m.Run())
	}
	if err := clients[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Println(err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would pause for a second under the race detector.
}

// installClient puts the client on the site's PATH.
func (s *site) installClient() {
	program, err := os.ReadFile("/proc/self/exe")
	must(s.t, err)
	must(s.t, os.WriteFile(s.path("shelf/client"), program, 0o755))
	s.env[0] += ":" + s.path("shelf")
}

var clients = map[string]func(args []string) error{
	"dial": func(args []string) error { return greeting(args[0], args[1]) },
	"serve": func(args []string) error {
		l, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		defer l.Close()
		go greet(l)
		if _, port, err := net.SplitHostPort(l.Addr().String()); err == nil && args[0] == "tcp" {
			return greeting("tcp", "127.0.0.1:"+port)
		}
		return greeting(args[0], args[1])
	},
	"bound": func(args []string) error {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
		return printAll(dialer.Dial("tcp", args[0]))
	},
	"device": func([]string) error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		device, err := unix.GetsockoptString(fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE)
		fmt.Println(device, unix.BindToDevice(fd, ""))
		return err
	},
	"fastopen": func(args []string) error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		port, _ := strconv.Atoi(args[0])
		return unix.Sendto(fd, []byte("x"), unix.MSG_FASTOPEN, &unix.SockaddrInet4{Addr: localhost4.As4(), Port: port})
	},
	"ring": func([]string) error {
		_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0)
		return errno
	},
	// An ordinary user's box cannot read this one's calls, so Landlock alone decides.
	"untraced": func(args []string) error {
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return err
		}
		_, err := os.ReadFile(args[0])
		return err
	},
	"truncate": func(args []string) error { return unix.Truncate(args[0], 1) },
	"empty": func(args []string) error {
		_, err := unix.Open(args[0], unix.O_RDONLY|unix.O_TRUNC, 0)
		return err
	},
	"xattr": func(args []string) error { return unix.Setxattr(args[0], "user.note", []byte("x"), 0) },
	"fchmod": func(args []string) error {
		f, err := os.Open(args[0])
		if err != nil {
			return err
		}
		return f.Chmod(0o600)
	},
	"chattr": func(args []string) error {
		fd, err := unix.Open(args[0], unix.O_RDONLY, 0)
		if err != nil {
			return err
		}
		return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, 0)
	},
	"limit": func(args []string) error {
		pid, _ := strconv.Atoi(args[0])
		return unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	},
	"terminal": func(args []string) error {
		master, err := unix.Open("/dev/ptmx", unix.O_RDWR, 0)
		if err != nil {
			return err
		}
		_, err = unix.Open(unlock(master), unix.O_RDWR|unix.O_NOCTTY, 0)
		return err
	},
}

// unlock returns the path of a pseudo-terminal's other end.
func unlock(master int) string {
	_ = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0) // Else the open fails.
	index, _ := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	return fmt.Sprint("/dev/pts/", index)
}

func greet(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		fmt.Fprintln(conn, "hello")
		conn.Close()
	}
}

func greeting(network, address string) error { return printAll(net.Dial(network, address)) }

func printAll(conn net.Conn, err error) error {
	if err == nil {
		_, err = io.Copy(os.Stdout, conn)
	}
	return err
}

// serve starts a server of the machine's.
func (s *site) serve(network, address string) string {
	l, err := net.Listen(network, address)
	must(s.t, err)
	s.t.Cleanup(func() { l.Close() })
	go greet(l)
	return l.Addr().String()
}

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

func withoutNamespaces(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	sandboxtest.Each(t, sandboxtest.WithoutNamespaces, func(t *testing.T, _ sandboxtest.Machine) { test(t, newSite(t)) })
}

// firstLine waits for a script's first line of output.
func (sh *shell) firstLine(t *testing.T) string {
	line, err := bufio.NewReader(sh.output).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func TestLandlockKeepsExitCodesAcrossARenewal(t *testing.T) {
	withoutNamespaces(t, func(t *testing.T, s *site) {
		earlier := s.start("cat; cat work/file; exit 7")
		s.allows("mkdir home/new")
		s.allows("cp /bin/sh home/new/sh && home/new/sh -c true")
		s.allows("true")
		if out, exit := earlier.finish(t); out != "work" || exit != 7 {
			t.Errorf("exit code %d: %s", exit, out)
		}
	})
}

func TestLandlockAdoptsOrphans(t *testing.T) {
	withoutNamespaces(t, func(t *testing.T, s *site) {
		s.isolate()
		orphan, err := strconv.Atoi(s.allows("setsid sleep 600 >/dev/null 2>&1 & echo $!"))
		must(t, err)
		s.allows(fmt.Sprintf("cat /proc/%d/status && kill %[1]d", orphan))
		until(t, "it is reaped", func() bool { return errors.Is(syscall.Kill(orphan, 0), syscall.ESRCH) })
	})
}

func TestLandlockEndsTheCommandsOfALostBox(t *testing.T) {
	withoutNamespaces(t, func(t *testing.T, s *site) {
		running := s.start("echo $PPID; read go")
		box, err := strconv.Atoi(running.firstLine(t))
		must(t, err)
		must(t, syscall.Kill(box, syscall.SIGKILL))
		if exit, err := running.Wait(); !errors.Is(err, ErrLost) {
			t.Errorf("exit code %d, %v", exit, err)
		}
		running.Release()
		until(t, "the box has gone", func() bool { return syscall.Kill(box, 0) != nil })
		s.refuses("cat home/config/troupe.json", denied)
	})
}

func TestLandlockKeepsAProxyToItsGroup(t *testing.T) {
	withoutNamespaces(t, func(t *testing.T, s *site) {
		s.isolate()
		s.policy.Network = []string{"localhost"}
		own := s.start("echo $HTTP_PROXY; cat")
		connect := "git -c http.proxy= ls-remote " + own.firstLine(t)
		s.refuses(connect, "returned error")
		s.policy.Group = "other"
		s.refuses(connect, "onnect")
		own.finish(t)
	})
}

// The box of this test only says what it has refused, so nothing is dialled.
func TestADirectConnectionIsToldOfTheProxy(t *testing.T) {
	box, theirs, err := wire.Pair()
	must(t, err)
	defer box.Close()
	n := &sharedNetwork{conn: wire.NewConn(theirs)}
	defer n.conn.Close()
	refused := n.refusals.begin()
	must(t, box.Send(wire.Ports{Refused: []netip.AddrPort{netip.MustParseAddrPort("203.0.113.1:80")}}))
	_, err = n.ask(wire.PortsQuery{})
	must(t, err)
	if text := refused(); !strings.Contains(text, "$HTTPS_PROXY") {
		t.Error(text)
	}
}

func TestLandlockLeavesTheMachineOutOfReadingEverything(t *testing.T) {
	withoutNamespaces(t, func(t *testing.T, s *site) {
		s.isolate()
		s.policy.Read = []string{"/"}
		s.allows("cat home/plugins/a.js /proc/self/status /proc/cpuinfo > /dev/null")
		s.refuses(fmt.Sprintf("cat /proc/%d/cmdline", os.Getpid()), absent)
		s.refuses("ls /dev/pts", denied)
	})
}

func TestLandlockHidesASecondMount(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		probed.Store(s.policy.Level, Landlock) // The test itself must be able to mount.
		s.allows("true")
		s.mount(s.path("home"), "work/second", "", unix.MS_BIND)
		s.allows("cat work/second/plugins/a.js")
		s.refuses("cat work/second/data/journal", denied)
		s.refuses("chmod 600 work/second/plugins/a.js", readOnly)
	})
}

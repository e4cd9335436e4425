package sandbox

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

const denied = "Permission denied"

var asRoot = []sandboxtest.Machine{{Root: true}}

func withNamespaces(t *testing.T, machines []sandboxtest.Machine, test func(*testing.T, *site)) {
	t.Parallel()
	sandboxtest.Each(t, machines, func(t *testing.T, _ sandboxtest.Machine) { test(t, newSite(t)) })
}

func TestHostHidesAndFreezes(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		must(t, os.Symlink("../home/config/troupe.json", s.path("work/link")))
		for script, words := range map[string]string{
			"cat home/config/troupe.json":          denied,
			"cat work/link":                        denied,
			"echo x > home/config/troupe.json":     denied,
			"chmod 666 home/config/troupe.json":    "Read-only",
			"rm -f home/config/troupe.json":        "busy",
			"mv work/file home/config/troupe.json": "busy",
			"ln home/config/troupe.json work/hard": "cross-device",
			"cat home/data/journal":                "home/data/journal",
			"touch home/data/new":                  "home/data/new",
			"chmod 700 home/data":                  "Read-only",
			"echo x > home/plugins/a.js":           "Read-only",
			"touch home/plugins/b.js":              "Read-only",
			"mv home/data home/moved":              "busy",
			"mv home/config home/moved":            "busy",
			"mv home moved":                        "busy",
			"umount home/data":                     "umount",
			"unshare -Urm umount -l home/data":     "umount",
		} {
			s.refuses(script, words)
		}
		if out := s.allows("cat home/plugins/a.js work/file"); out != "pluginwork" {
			t.Errorf("read %q", out)
		}
		s.allows("ln work/file home/config/hard && mv work moved") // A pin is no edge between mounts.

		c := s.command("true")
		c.Dir = s.path("home/data/sub")
		must(t, os.Mkdir(c.Dir, 0o700))
		if _, err := s.try(c); err == nil || !strings.Contains(err.Error(), "sandbox.level") {
			t.Errorf("a start in a hidden folder: %v", err)
		}
	})
}

func TestHostHidesOtherProcessesButNotItsOwn(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		outside := exec.Command("sleep", "600") // like the shell that started the host
		outside.Dir = s.path("home/data")
		must(t, outside.Start())
		defer outside.Wait()         //nolint:errcheck // It is killed.
		defer outside.Process.Kill() //nolint:errcheck // It is our child.
		for _, pid := range []any{os.Getpid(), outside.Process.Pid, "$PPID"} {
			for _, file := range []string{"environ", "mem", "cwd/journal", "fd/0", "root" + s.path("home/data/journal")} {
				s.refuses(fmt.Sprintf("cat /proc/%v/%s", pid, file), denied)
			}
		}
		s.refuses("cat /proc/$PPID/task/*/environ", denied)
		s.allows(fmt.Sprintf("kill -0 %d", outside.Process.Pid))

		earlier := s.start("echo $$; cat")
		pid, err := bufio.NewReader(earlier.output).ReadString('\n')
		must(t, err)
		if pid != fmt.Sprintln(earlier.Pid) {
			t.Errorf("process %d calls itself %s", earlier.Pid, pid)
		}
		s.allows(fmt.Sprintf("cat /proc/%d/environ && readlink /proc/%[1]d/fd/0", earlier.Pid))
		earlier.finish(t)
	})
}

func TestHostHidesWhatIsReplacedOrMadeLater(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.allows("true")
		for name, change := range map[string]func(){
			"home/later/key":          func() {},
			"home/config/troupe.json": func() { must(t, os.Rename(s.path("home/config/troupe.json"), s.path("backup"))) },
		} {
			change()
			for range 2 {
				s.write(name, secretText)
				s.refuses("cat "+name, denied)
			}
			// No start makes the box look this time.
			running := s.start("read go; until [ -c " + name + " ]; do sleep 0.01; done; cat " + name)
			s.write(name, secretText)
			if out, _ := running.finish(t); !strings.Contains(out, denied) {
				t.Errorf("a running command reads %s: %s", name, out)
			}
		}
		s.refuses("mv home/later home/moved", "busy")

		// What is hidden now is whatever the link leads to, and that must come to no harm.
		must(t, os.Remove(s.path("home/later/key")))
		must(t, os.Symlink("../../work", s.path("home/later/key")))
		s.refuses("cat work/file", "work/file")
		if entries, err := os.ReadDir(s.path("work")); len(entries) != 1 {
			t.Errorf("outside, the folder has %v, %v", entries, err)
		}
	})
}

func (s *site) mount(source, name, kind string, flags uintptr) {
	s.t.Helper()
	must(s.t, os.MkdirAll(s.path(name), 0o755))
	must(s.t, unix.Mount(source, s.path(name), kind, flags, ""))
	s.t.Cleanup(func() { _ = unix.Unmount(s.path(name), unix.MNT_DETACH) })
}

func TestHostFollowsTheMachinesMounts(t *testing.T) {
	for name, propagation := range map[string]uintptr{"shared": unix.MS_SHARED, "private": unix.MS_PRIVATE} {
		t.Run(name, func(t *testing.T) {
			withNamespaces(t, asRoot, func(t *testing.T, s *site) {
				// The namespace is the test's own, and no mount in it has a peer outside.
				must(t, unix.Mount("", "/", "", unix.MS_REC|propagation, ""))
				s.write("home/data/sub/journal", secretText)
				s.mount(s.path("home"), "second home", "", unix.MS_BIND)
				s.mount(s.path("home/data/sub"), "part", "", unix.MS_BIND)
				s.refuses("cat 'second home/config/troupe.json'", denied)
				s.refuses("cat 'second home/data/journal'", "No such file")
				s.refuses("touch 'second home/plugins/b.js'", "Read-only")
				s.refuses("cat part/journal", "No such file")

				s.mount("tmpfs", "disk", "tmpfs", 0)
				s.write("disk/file", "later")
				s.mount(s.path("home"), "third", "", unix.MS_BIND)
				s.allows("cat disk/file third/plugins/a.js")
				s.refuses("cat third/config/troupe.json", denied)
				if text, _ := os.ReadFile(s.path("home/data/journal")); string(text) != secretText {
					t.Error("the box's mounts have reached the host")
				}
			})
		})
	}
}

func TestHostLeavesRootWhatDoesNotUnhide(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		const script = "readlink /proc/self/ns/user /proc/self/ns/net; sh -c 'grep CapEff /proc/self/status'"
		var user, network [2]string
		var capabilities [2]uint64
		for i, level := range []policy.Level{policy.Off, policy.Host} {
			s.policy.Level = level
			_, err := fmt.Sscanf(s.allows(script), "%s\n%s\nCapEff: %x", &user[i], &network[i], &capabilities[i])
			must(t, err)
		}
		const lost = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_PERFMON | 1<<unix.CAP_BPF | 1<<unix.CAP_MKNOD |
			1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_SYS_RAWIO | 1<<unix.CAP_SYS_MODULE | 1<<unix.CAP_SYS_BOOT
		if user[0] != user[1] || network[0] != network[1] || capabilities[1] != capabilities[0]&^lost {
			t.Errorf("outside and inside: %v %v %x", user, network, capabilities)
		}
	})
}

func TestHostClosesDisks(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		// The test has a /dev of its own, whose disk has a number that no driver uses.
		s.mount("tmpfs", "dev", "tmpfs", 0)
		s.write("dev/null", "")
		must(t, unix.Mount(os.DevNull, s.path("dev/null"), "", unix.MS_BIND, ""))
		if err := unix.Mknod(s.path("dev/disk"), unix.S_IFBLK|0o600, int(unix.Mkdev(60, 0))); err != nil {
			t.Logf("root of a user namespace has no disks: %v", err)
			return
		}
		must(t, unix.Mount(s.path("dev"), "/dev", "", unix.MS_BIND|unix.MS_REC, ""))
		s.refuses("cat /dev/disk", denied)
		s.policy.Level = policy.Off
		s.refuses("cat /dev/disk", "No such device")
	})
}

func TestHostLetsSSHTrustTheMachinesConfig(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		// The test has an /etc of its own, whose files look as root's do to an ordinary user.
		s.write("etc/ssh/ssh_config", "# Include other\nInclude /etc/ssh/conf.d/*.conf\n")
		s.write("etc/ssh/conf.d/a.conf", "  include=\"link\" open ssh_config\n")
		for _, name := range []string{"etc/policy", "etc/ssh/open", "etc/ssh/other"} {
			s.write(name, "text")
			if err := os.Chown(s.path(name), 65534, -1); err != nil {
				t.Logf("root of a user namespace has no other users: %v", err)
				return
			}
		}
		must(t, os.Chmod(s.path("etc/ssh/open"), 0o666))
		must(t, os.Symlink("../policy", s.path("etc/ssh/link")))
		must(t, unix.Mount(s.path("etc"), "/etc", "", unix.MS_BIND, ""))
		if out := s.allows("cd /etc/ssh; echo $(cat link; stat -L -c ' %u' link open other)"); out != "text 0 65534 65534" {
			t.Errorf("the text and the owners are %q", out)
		}
	})
}

func TestHostLetsAWrapperMakeNamespaces(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.policy.Wrapped = true
		wrapper := "unshare -Urmpf --mount-proc "
		if os.Geteuid() == 0 {
			wrapper = "unshare -mpf --mount-proc " // like bubblewrap, which then asks for no user namespace
		}
		s.allows(wrapper + "mount -t tmpfs none work")
		s.refuses(wrapper+"umount home/data", "umount")
		s.refuses(wrapper+"mount --bind home work", "mount")
		s.refuses(wrapper+"cat home/config/troupe.json", denied)
		s.refuses("umount home/data", "umount")
		s.refuses(fmt.Sprintf("cat /proc/%d/environ", os.Getpid()), denied)
	})
}

func TestHostWorksInsideHost(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		if os.Getenv("INNER") != "" {
			s.refuses("cat home/config/troupe.json", denied)
			s.refuses("cat "+filepath.Join(os.Getenv("INNER"), "home/config/troupe.json"), denied)
			s.refuses(fmt.Sprintf("cat /proc/%d/environ", os.Getpid()), denied)
			s.allows("cat work/file")
			return
		}
		inner, err := s.try(Command{Path: "/proc/self/exe", Argv: os.Args, Env: append(os.Environ(), "INNER="+s.dir)})
		must(t, err)
		if out, exit := inner.finish(t); exit != 0 || !strings.Contains(out, "--- PASS: "+t.Name()) {
			t.Error(out)
		}
	})
}

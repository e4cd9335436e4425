package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

const (
	absent   = "No such file"
	readOnly = "Read-only"
)

// isolate moves the site to the level workspace, where it can write "work".
func (s *site) isolate() {
	s.write("home/data/group/home/.keep", "")
	s.write("home/data/group/tmp/.keep", "")
	p := &s.policy
	p.Level = policy.Workspace
	p.Write = []string{s.path("work")}
	p.Home, p.Temp = s.path("home/data/group/home"), s.path("home/data/group/tmp")
	p.Links = map[string]string{}
	for _, path := range policy.System() {
		real, err := filepath.EvalSymlinks(path)
		if err != nil {
			continue
		}
		p.Read = append(p.Read, real)
		if _, err := os.Readlink(path); err == nil {
			p.Links[path] = real
		}
	}
}

func TestWorkspaceRoot(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		s.write("neighbour/file", secretText)
		s.write("docs/file", "docs")
		s.write("docs/key", secretText)
		s.write("work/a/.git/config", "frozen")
		s.write("work/a/.git/worktrees/own/HEAD", "")
		s.write("work/keys/key", secretText)
		p := &s.policy
		p.Read = append(p.Read, s.path("docs"), s.path("gone"))
		p.Write = append(p.Write, s.path("work/a/.git/worktrees/own"))
		p.Hidden = append(p.Hidden, s.path("docs/key"), s.path("work/keys"))
		p.Frozen = append(p.Frozen, s.path("work/a/.git/config"), s.path("work/a/.git/worktrees"))
		p.Links[s.path("spelled")] = s.path("work")
		for script, words := range map[string]string{
			"cat neighbour/file":                                  absent,
			"cat /proc/1/root/$PWD/work/file":                     denied,
			"cat /proc/1/environ":                                 denied,
			"cat /etc/shadow":                                     absent,
			"cat home/plugins/a.js":                               absent,
			"cat home/data/journal":                               absent,
			"cat docs/key":                                        denied,
			"ls -R work/keys | grep -x key":                       "",
			"chmod 700 work/keys":                                 readOnly,
			"touch beside":                                        readOnly,
			"touch /new":                                          readOnly,
			"touch /dev/new":                                      readOnly,
			"touch docs/file":                                     readOnly,
			"touch work/a/.git/config":                            readOnly,
			"touch work/a/.git/worktrees/other":                   readOnly,
			"mv work/a/.git work/a/moved":                         "busy",
			"mv work/a work/moved":                                "busy",
			"ln work/a/.git/config work/hard":                     "cross-device",
			"ls /proc/1/fd | grep 0":                              "",
			"unshare -U true":                                     "unshare",
			"test -w /proc/sys/vm/swappiness":                     "",
			"grep ^Cap /proc/$$/status | grep -Ev '0{14}(00|1b)'": "",
		} {
			s.refuses(script, words)
		}
		for script, want := range map[string]string{
			"cat docs/file spelled/file work/a/.git/config":                        "docsworkfrozen",
			"touch work/a/.git/index work/a/.git/worktrees/own/index ~/a":          "",
			"echo a > /tmp/a && echo b > /dev/shm/b && cd $TMPDIR && cat a && pwd": "a\n" + policy.ShortTemp,
			"head -c1 /dev/urandom > /dev/null && echo a > /dev/stderr":            "",
			"exec 3<>/dev/ptmx && ls /dev/pts":                                     "0\nptmx",
			"grep -c -e 'NoNewPrivs:.1' -e 'Seccomp:.2' /proc/self/status":         "2",
		} {
			if out := s.allows(script); !strings.HasSuffix(out, want) {
				t.Errorf("%s: %q", script, out)
			}
		}
	})
}

func TestAClosedWorkingDirectoryNamesTheKey(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		s.isolate()
		c := s.command("true")
		c.Dir = s.path("home/plugins")
		if _, err := s.try(c); err == nil || !strings.Contains(err.Error(), "sandbox.read") {
			t.Error(err)
		}
	})
}

func TestRootWorksInAnotherUsersWorkspace(t *testing.T) {
	t.Parallel()
	machines := []sandboxtest.Machine{{Root: true}, {Root: true, NoNamespaces: true}}
	sandboxtest.Each(t, machines, func(t *testing.T, _ sandboxtest.Machine) {
		const other = 1234
		s := newSite(t)
		s.isolate()
		s.write("docs/file", "docs")
		s.policy.Read = append(s.policy.Read, s.path("docs"))
		if err := os.Chown(s.path("work"), other, other); err != nil {
			t.Logf("there is no other user here: %v", err)
			return
		}
		s.allows("chmod 700 work && cd work && chown 1234 file && tar cf a.tar file && rm file && tar xf a.tar && echo >>file")
		s.refuses("chown 1234 docs/file", readOnly)
		s.refuses("echo >>docs/file", "docs/file")
		s.refuses("cat home/data/journal", "journal")
	})
}

func TestAWrapperMountsButOpensNothing(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		s.write("work/frozen", "")
		s.policy.Frozen = []string{s.path("work/frozen")}
		s.policy.Wrapped = true
		wrapper := "unshare -rm "
		s.allows(wrapper + "true")
		if os.Geteuid() == 0 {
			wrapper = "unshare -m "
			s.refuses("unshare -mpf --mount-proc test -w /proc/sys/vm/swappiness", "")
		}
		s.allows(wrapper + "sh -c 'mount -t tmpfs none work && ! test -e work/file'")
		s.refuses(wrapper+"sh -c 'umount work/frozen; mount -o remount,bind,rw work/frozen; touch work/frozen'", readOnly)
		s.refuses(wrapper+"sh -c 'umount /proc/sys; test -w /proc/sys/vm/swappiness'", "")
		s.refuses("cat /proc/1/environ", denied)
	})
}

func TestAGroupStaysTogetherWhileItsCheckoutChanges(t *testing.T) {
	withNamespaces(t, asRoot, func(t *testing.T, s *site) {
		s.isolate()
		server := s.start("echo $$; cat")
		pid := server.firstLine(t)
		s.write("work/.git/config", "")
		s.policy.Git = []string{s.path("work/.git/config")}
		s.policy.Frozen = append(s.policy.Frozen, s.policy.Git...)
		s.allows("grep -q 'echo ..; cat' /proc/" + pid + "/cmdline && test $$ != " + pid)
		server.finish(t)
		s.refuses("touch work/.git/config", readOnly)
	})
}

func TestABoxEndsWithItsSession(t *testing.T) {
	withoutNamespaces(t, func(t *testing.T, s *site) {
		s.isolate()
		box := s.box()
		must(t, os.RemoveAll(s.policy.Home))
		until(t, "the box has ended", func() bool { return ended(box) })
	})
}

func TestWorkspaceFollowsChangesFromOutside(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		s.write("work/.git/config", "first")
		s.policy.Frozen = []string{s.path("work/.git/config")}
		s.policy.Hidden = append(s.policy.Hidden, s.path("work/later/key"))
		s.allows("true")

		s.write("work/.git/config", "second")
		s.write("work/later/key", secretText)
		s.refuses("grep second work/.git/config && touch work/.git/config", readOnly)
		s.refuses("cat work/later/key", denied)
		s.refuses("mv work/later work/moved", "busy")

		must(t, os.RemoveAll(s.path("work")))
		s.write("work/file", "made again")
		s.allows("grep again work/file")
	})
}

func TestWorkspaceThatReadsTheWholeMachine(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		s.policy.Read = []string{"/", s.dir}
		s.allows("cat home/plugins/a.js /etc/passwd && touch work/new /tmp/new $TMPDIR/new")
		s.refuses("cat home/config/troupe.json", denied)
		s.refuses("touch home/new", readOnly)
	})
}

// A command of an earlier box may have left a link where the policy names a folder.
func TestWorkspaceFollowsNoLink(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		must(t, os.Symlink("home/config", s.path("granted")))
		s.policy.Write = append(s.policy.Write, s.path("granted"))
		s.refuses("cat granted/troupe.json", absent)
	})
}

func TestWorkspaceClosesSocketsInReadableFolders(t *testing.T) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || abi < 9 {
		t.Log("this kernel cannot close them")
		return
	}
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		s.policy.Read = append(s.policy.Read, s.path("home/plugins"))
		dir, err := os.Open(s.path("home/plugins")) // A socket's path must be short.
		must(t, err)
		defer dir.Close()
		l, err := net.Listen("unix", fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd()))
		must(t, err)
		defer l.Close()
		go func() { _ = http.Serve(l, http.NotFoundHandler()) }()
		s.refuses("git credential-cache exit --socket home/plugins/socket", denied)
		s.allows("mkdir work/a work/b && touch work/a/file && ln work/a/file work/b")
	})
}

func TestACommandThatEndsWithItsBoxHasNoExitCode(t *testing.T) {
	withNamespaces(t, sandboxtest.WithNamespaces, func(t *testing.T, s *site) {
		s.isolate()
		running := s.start("read go")
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", running.Pid))
		must(t, err)
		_, rest, _ := strings.Cut(string(status), "PPid:")
		box, err := strconv.Atoi(strings.Fields(rest)[0])
		must(t, err)
		must(t, unix.Kill(box, unix.SIGKILL))
		if exit, err := running.Wait(); !errors.Is(err, ErrLost) {
			t.Errorf("exit code %d, %v", exit, err)
		}
		running.Release()
	})
}

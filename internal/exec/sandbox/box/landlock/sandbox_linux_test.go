package landlock

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

func TestAnOldKernelIsRefused(t *testing.T) {
	if _, err := New(policy.Policy{Level: policy.Host}, 1); err == nil || !strings.Contains(err.Error(), "Linux 5.19") {
		t.Error(err)
	}
}

func bothLevels(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, level := range []policy.Level{policy.Host, policy.Workspace} {
		t.Run(string(level), func(t *testing.T) { each(t, level, test) })
	}
}

func TestHiddenAndFrozenFilesStayAsTheyAre(t *testing.T) {
	bothLevels(t, func(t *testing.T, s *site) {
		s.installClient()
		refused := map[string]string{
			"cat ../home/config.json":                   denied,
			"client untraced ../home/config.json":       denied,
			"client untraced ../home/data/journal":      denied,
			"ls ../home/data":                           denied,
			"ln -s ../home/data link; cat link/journal": denied,
			"mkdir ../home/data/new":                    denied,
			"echo x > .git/hooks/new":                   readOnly,
			"mv .git moved":                             "busy",
			"mv .git/hooks moved":                       readOnly,
			"client fchmod .git/config":                 readOnly,
			"client chattr .git/config":                 readOnly,
			"client ring":                               "not implemented",
			"cat /proc/$PPID/environ":                   "environ",
			"cat /proc/$PPID/task/*/environ":            "environ",
		}
		files := map[string]unix.Stat_t{}
		for _, file := range []string{"home/config.json", "home/data/journal", "work/.git/config", "work/.git/hooks/file"} {
			for _, script := range []string{
				"echo x >> %s", "rm -f %s", "mv %s taken", "echo x > new; mv new %s", "ln %s hard", "chmod 600 %s", "chown $(id -u) %s",
				"touch -c -d 2001-01-01 %s", "client truncate %s", "client empty %s", "client xattr %s", "ln -sf %s soft; chmod 600 soft",
			} {
				refused[fmt.Sprintf(script, s.path(file))] = ""
			}
			files[file] = s.stat(file)
		}
		s.refuses(refused)
		for file, before := range files {
			if after := s.stat(file); after != before {
				t.Errorf("%s has changed from %+v to %+v", file, before, after)
			}
		}
	})
}

// A hard link stands for the second spelling that a file system without case would have.
func TestAnotherNameIsTheSameFile(t *testing.T) {
	each(t, policy.Host, func(t *testing.T, s *site) {
		must(t, os.Link(s.path("home/config.json"), s.path("home/CONFIG.json")))
		must(t, os.Link(s.path("work/.git/config"), s.path("work/.git/CONFIG")))
		s.refuses(map[string]string{
			"cat ~/CONFIG.json":     denied,
			"echo x > .git/CONFIG":  readOnly,
			"chmod 600 .git/CONFIG": readOnly,
			"mkdir ~/LATER":         denied,
		})
		s.prints([2]string{"mkdir ~/Data; echo 1 > ~/Data/journal; cat ~/Data/journal", "1"})
	})
}

func (s *site) stat(name string) (st unix.Stat_t) {
	must(s.t, unix.Lstat(s.path(name), &st))
	st.Atim = unix.Timespec{}
	return st
}

func TestWorkGoesOnBesideFrozenFiles(t *testing.T) {
	bothLevels(t, func(t *testing.T, s *site) {
		s.installClient()
		s.write("work/.git/HEAD", "ref: refs/heads/main\n")
		s.prints(
			[2]string{"printf '#!/bin/sh\\necho ran' > new; chmod +x new; ./new", "ran"},
			[2]string{"mkdir -p a/b/; echo 1 > a/b/f; mv a/b src/; mv src/b/f g; ln g h; ln -s h i; cat i; rmdir a src/b; rm g h i", "1"},
			[2]string{"(umask 0; mkdir m; : > m/f; mkfifo p); (umask 77; : > n); stat -c %a m m/f p n; echo 2 > p & cat p; rm -r m p n", "777 666 666 600 2"},
			[2]string{"echo long > t; client truncate t; client fchmod t; touch -d @5 t; ln -s t u; touch -h -d @7 u; stat -c '%s %Y' t u", "1 5 1 7"},
			[2]string{"tar cf - t u new | tar xf - -C src; stat -c '%a %Y' src/t", "600 5"},
			[2]string{"if (set -C; : > t) 2>/dev/null; then echo clobbered; fi; exec 3> t; rm t; chmod 644 /dev/fd/3; echo 3 > /dev/stdout", "3"},
			[2]string{"mkdir .git/objects .git/refs; git add new; git -c user.name=a -c user.email=a@b commit -qm first; git log --format=%s", "first"},
			[2]string{"grep Name /proc/self/status; cat $(mktemp)", "Name: grep"},
			[2]string{"client serve unix sock; client serve unix src/sock; client serve unix @$PWD; client serve tcp 127.0.0.1:0", "hello hello hello hello"},
			[2]string{"client terminal", ""},
			[2]string{"for i in $(seq 50); do true & true & echo .git/h*/f*; done | uniq", ".git/hooks/file"},
		)
	})
}

func TestHostWorksBesideHiddenFiles(t *testing.T) {
	each(t, policy.Host, func(t *testing.T, s *site) {
		const program = "printf '#!/bin/sh\\necho ran' > $p; chmod +x $p"
		s.prints(
			[2]string{"ls ~", "config.json data notes"},
			[2]string{"cd; echo 1 > new; mkdir dir; echo 2 > dir/f; echo 3 > n; mv n notes; cat new dir/f notes; rm -r new dir", "1 2 3"},
			[2]string{"p=$(mktemp -d)/p; " + program + "; $p", "ran"},
			[2]string{"mkdir ~/bin; p=~/bin/p; " + program + "; $p; mv ~/bin ~/old; ~/old/p; mv ~/old ~/bin", "ran ran"},
			[2]string{"p=~/p; " + program + "; $p 2>&1 | grep -c 'until the next command'", "1"},
			[2]string{"~/p", "ran"},
			[2]string{"cd; umask 27; mkdir a; chmod g+s .; mkdir b; chmod g-s .; stat -c %a a b", "750 2750"},
			[2]string{fmt.Sprintf("cd; mkdir $(seq %d); rmdir [0-9]*", 2*maxSpares), ""},
			[2]string{"mkdir ~/more; cp ~/p ~/more; ~/more/p", "ran"},
			[2]string{"mkdir ~/later; echo 4 > ~/later/other; cat ~/later/other; rm ~/later/other", "4"},
			[2]string{"kill -0 $PPID", ""},
		)
		s.write("home/project/p", "#!/bin/sh\necho ran")
		must(t, os.Chmod(s.path("home/project/p"), 0o755))
		s.prints([2]string{"~/project/p", "ran"})

		must(t, os.Remove(s.path("home/later")))
		must(t, os.Rename(s.path("home/notes"), s.path("home/config.json")))
		s.refuses(map[string]string{
			"cat ~/config.json":                  denied,
			"ln -s bin ~/later":                  "busy",
			"mv ~/bin ~/later":                   "busy",
			"mv ~ ~.moved":                       "busy",
			"kill -CONT $PPID; kill -STOP $PPID": "not permitted",
		})
		s.refuses(map[string]string{"mkdir ~/later; echo x > ~/later/key": denied})
		s.installClient()
		s.write("home/later/key", secretText)
		s.refuses(map[string]string{"client untraced ~/later/key": denied})
	})
}

func TestHostRunsProgramsInAFolderThatItCannotList(t *testing.T) {
	each(t, policy.Host, func(t *testing.T, s *site) {
		s.write("home/project/p", "#!/bin/sh\necho ran")
		must(t, os.Chmod(s.path("home/project/p"), 0o755))
		must(t, os.Chmod(s.path("home"), 0o300))
		defer os.Chmod(s.path("home"), 0o700) //nolint:errcheck // It only lets the folder be removed.
		s.run("~/project/p")
		s.prints([2]string{"~/project/p", "ran"})
	})
}

func TestHostKeepsADomainWhileItCan(t *testing.T) {
	each(t, policy.Host, func(t *testing.T, s *site) {
		s.prints([2]string{"true", ""})
		first := s.domains[len(s.domains)-1]
		ignoreOthers := func(g *grants) { // Other tests make folders above the site.
			maps.DeleteFunc(g.listed, func(dir string, _ unix.Timespec) bool { return !policy.Covers(s.dir, dir) })
		}
		ignoreOthers(first.grants)
		s.prints([2]string{"echo 1 > ~/new; mkdir new $TMPDIR/new ~/dir", ""}, [2]string{"cp /bin/sh ~/program", ""})
		if s.domains[len(s.domains)-1] != first {
			t.Error("a domain was renewed without need")
		}
		s.prints([2]string{"true", ""})
		ignoreOthers(s.domains[len(s.domains)-1].grants)
		s.prints([2]string{"true", ""})
		if len(s.domains) != 1 || s.domains[0] == first {
			t.Errorf("there are %d domains, of which the first should have ended", len(s.domains))
		}
	})
}

func TestWorkspaceClosesTheMachine(t *testing.T) {
	each(t, policy.Workspace, func(t *testing.T, s *site) {
		s.installClient()
		master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_CLOEXEC, 0)
		must(t, err)
		defer unix.Close(master)
		s.refuses(map[string]string{
			"cat ../home/notes":               denied,
			"ls ..":                           denied,
			"echo x > ../shelf/file":          denied,
			"client empty ../shelf/file":      denied,
			"mkdir ../new":                    denied,
			"mv src ../new":                   denied,
			"ln ../shelf/file hard":           "cross-device",
			"chmod 600 ../shelf/file":         readOnly,
			"touch ../shelf/file":             denied,
			"client fchmod ../shelf/file":     readOnly,
			"chmod 600 ../home/notes":         denied,
			"echo x > " + unlock(master):      denied,
			"kill -0 $PPID":                   "No such process",
			"client limit $PPID":              "no such process",
			"cat /proc/$PPID/cmdline":         "No such file",
			"ls /proc | grep -x $PPID":        "",
			"echo x > /proc/self/task/*/comm": "",
		})
		s.prints(
			[2]string{"sleep 600 & ls /proc | grep -cx $!; client limit $!; kill $!; kill -0 -$$", "1"},
			[2]string{"name=/dev/shm/troupe-test-$$; echo 1 > $name; cat $name $TMPDIR/troupe-test-$$; rm $name", "1 1"},
		)
	})
}

func TestWorkspaceConnectsOnlyWhereItMay(t *testing.T) {
	each(t, policy.Workspace, func(t *testing.T, s *site) {
		s.installClient()
		listed := netip.MustParseAddrPort(s.serve("tcp", "127.0.0.1:0"))
		unlisted := netip.MustParseAddrPort(s.serve("tcp", "127.0.0.1:0"))
		beside := s.serve("tcp", fmt.Sprint("127.0.0.2:", listed.Port()))
		s.Open(listed)
		s.prints(
			[2]string{fmt.Sprintf("client dial tcp %s; client bound %[1]s", listed), "hello hello"},
			[2]string{"client serve tcp :0; client device", "hello lo operation not permitted"},
		)
		s.refuses(map[string]string{
			"client dial tcp " + unlisted.String():                      "refused",
			"client bound " + unlisted.String():                         "refused",
			"client dial tcp " + beside:                                 "refused",
			fmt.Sprint("client dial tcp 0.0.0.0:", unlisted.Port()):     "refused",
			fmt.Sprint("client fastopen ", unlisted.Port()):             "not supported",
			"client dial udp " + listed.String():                        "not supported",
			"client dial unix " + s.serve("unix", s.path("shelf/sock")): "permission denied",
			"client dial unix " + s.serve("unix", "@"+s.dir):            "refused",
		})
		if refused := s.Refused(); len(refused) != 2 || !slices.Contains(refused, unlisted) || s.Serves(listed) {
			t.Errorf("refused %v", refused)
		}
		if err := s.network.check(netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), listed.Port())); !errors.Is(err, unix.ENETUNREACH) {
			t.Errorf("the listed port on another machine: %v", err)
		}
	})
}

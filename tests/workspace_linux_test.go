package tests

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const notTheirs = "what-the-sandbox-may-not-see"

// Under the name "peer", the test binary is a small client or server for commands to run.
func init() {
	if filepath.Base(os.Args[0]) != "peer" {
		return
	}
	if err := peer(os.Args[1], os.Args[2]); err != nil {
		fmt.Println("failed:", err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func peer(verb, arg string) error {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	switch verb {
	case "serve":
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		if err := os.WriteFile(arg, []byte("http://"+l.Addr().String()+"\n"), 0o600); err != nil {
			return err
		}
		return http.Serve(l, answering("the dev server"))
	case "proxied":
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }
	case "unix":
		socket := arg
		transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
		arg = "http://socket"
	}
	resp, err := (&http.Client{Transport: transport}).Get(arg)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}

func answering(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, text) }
}

func installPeer(t *testing.T, site *rig.Site) {
	program, err := os.ReadFile("/proc/self/exe")
	rig.Must(t, err)
	dir := filepath.Join(site.Home, "tools")
	rig.Must(t, os.Mkdir(dir, 0o755))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "peer"), program, 0o755))
	site.Env["PATH"] = dir + ":" + site.Env["PATH"]
}

// atWorkspace runs test on each machine, with a site whose level is workspace.
func atWorkspace(t *testing.T, test func(*testing.T, *rig.Site, rig.Object)) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.All, func(t *testing.T, m sandboxtest.Machine) {
		site := rig.New(t)
		if m != sandboxtest.All[0] {
			site.UseSingleNode("a cluster does not depend on the kind of machine")
		}
		test(t, site, site.UseWorkspaceLevel())
	})
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

func TestWorkspaceLimitsFiles(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, sandbox rig.Object) {
		site.Write("../neighbour/file", notTheirs)
		site.Write("../docs/file", "the docs")
		site.Write("../cache/file", "")
		sandbox["read"], sandbox["write"] = []string{site.Home + "/docs"}, []string{site.Home + "/cache"}
		site.Env["GOCACHE"] = site.Home + "/neighbour"
		rig.Must(t, os.Symlink("../neighbour", filepath.Join(site.Dir, "link")))
		site.Serve()
		s, other := site.NewSession(), site.NewSession()

		rig.Contains(t, s.Run(`set -e; cat ../docs/file; echo a > new; echo b > ../cache/new
			echo `+notTheirs+` | tee ~/own > $TMPDIR/own; echo " and all is written"`), "the docs and all is written")
		rig.Equal(t, "the files", site.Read("new")+site.Read("../cache/new"), "a\nb\n")
		private, _, _ := strings.Cut(s.Run(`echo ~/own $TMPDIR/own`), "\n")
		rig.Contains(t, s.Run("cat "+private), notTheirs+"\n"+notTheirs)
		for path := range strings.FieldsSeq(private) {
			rig.Contains(t, s.Use("read", rig.Object{"path": path}), notTheirs)
		}
		lacks(t, other.Run("cat ~/own $TMPDIR/own /tmp/own "+private), notTheirs)

		lacks(t, s.Run(fmt.Sprintf(`cat ../neighbour/file link/file /etc/shadow %s/troupe/troupe.json; ls ../neighbour %s
			cat /proc/[0-9]*/environ`, site.Env["XDG_CONFIG_HOME"], site.Data)),
			notTheirs, "root:", "baseURL", "journal\n", "OPENCODE_PASSWORD")
		lacks(t, s.Run(`for f in ../new ../neighbour/new link/new ../docs/file .git/hooks/pre-commit .git/config; do
			(echo >> $f) && echo wrote; done`), "wrote\n")
		rig.Contains(t, s.Run("cat "+site.Home+"/neighbour/file"), "sandbox.read")
		rig.Contains(t, s.Run("touch "+site.Home+"/docs/new"), "sandbox.write")
		rig.Contains(t, s.Run("tar cf a.tar --owner 1234 new && tar xf a.tar && echo unpacked ${GOCACHE-in the home}"), "unpacked in the home")
	})
}

func TestWorkspaceLimitsTheNetwork(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, sandbox rig.Object) {
		installPeer(t, site)
		listed, unlisted := httptest.NewServer(answering("the registry")), httptest.NewServer(answering(notTheirs))
		defer listed.Close()
		defer unlisted.Close()
		// A socket's path is short, and t.TempDir is not.
		socketDir, err := os.MkdirTemp("", "") //nolint:usetesting // See above.
		rig.Must(t, err)
		defer os.RemoveAll(socketDir)
		rig.Must(t, os.Mkdir(socketDir+"/named", 0o700))
		sandbox["write"] = []string{socketDir + "/named"}
		sockets := []string{socketDir + "/socket", "@" + socketDir, socketDir + "/named/socket"}
		for _, socket := range sockets {
			l, err := net.Listen("unix", socket)
			rig.Must(t, err)
			defer l.Close()
			go func() { _ = http.Serve(l, answering(notTheirs)) }()
		}
		byName := strings.Replace(listed.URL, "127.0.0.1", "localhost", 1)
		sandbox["network"] = []string{strings.TrimPrefix(byName, "http://")}
		site.Serve()
		s := site.NewSession()

		const thrice = "the registry\nthe registry\nthe registry"
		rig.Contains(t, s.Run("peer get "+listed.URL+"; peer get "+byName+"; peer proxied "+listed.URL), thrice)
		rig.Contains(t, s.Use("webfetch", rig.Object{"url": byName}), "the registry")
		for command, host := range map[string]string{
			"peer get " + unlisted.URL:          unlisted.Listener.Addr().String(),
			"peer proxied " + unlisted.URL:      unlisted.Listener.Addr().String(),
			"peer get https://unlisted.invalid": "unlisted.invalid:443",
		} {
			result := s.Run(command + " > out")
			rig.Contains(t, result, host, "sandbox.network")
			lacks(t, site.Read("out"), notTheirs)
		}
		rig.Contains(t, s.Use("webfetch", rig.Object{"url": unlisted.URL}), "sandbox.network")
		lacks(t, s.Run("echo nothing is refused"), "sandbox.network")
		lacks(t, s.Run("peer unix "+sockets[0]+"; peer unix "+sockets[1]), notTheirs)
		rig.Contains(t, s.Run("peer unix "+sockets[2]), notTheirs)
	})
}

func TestWorkspaceKeepsItsNetworkWithoutAHost(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, sandbox rig.Object) {
		site.UseSingleNode("the command must run on while no host does")
		installPeer(t, site)
		listed := httptest.NewServer(answering("the download"))
		defer listed.Close()
		sandbox["network"] = []string{listed.Listener.Addr().String()}
		command := gated + "; peer get https://unlisted.invalid; peer proxied " + listed.URL + " | tee download"
		host, s := begin(site, rig.Shell(command), scripted.Say("Done."))
		site.AwaitFile("effects")
		host.Kill()
		site.Write("gate", "")
		site.AwaitFile("download")
		site.Serve()
		rig.Contains(t, site.Model.Await(2).Results()[0], "the download", "sandbox.network")
		s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	})
}

func TestWorkspaceWithAllOfLoopback(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, sandbox rig.Object) {
		installPeer(t, site)
		sandbox["network"] = []string{"127.0.0.1"}
		site.Serve()
		s := site.NewSession()
		s.Run("true")
		later := httptest.NewServer(answering("a later server"))
		defer later.Close()
		rig.Contains(t, s.Run("peer get "+later.URL), "a later server")
	})
}

func TestWorkspaceKeepsSessionsApart(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, _ rig.Object) {
		site.UseSingleNode("the test signals its host")
		installPeer(t, site)
		host := site.Serve()
		s, other := site.NewSession(), site.NewSession()
		s.Use("shell", rig.Object{"command": "echo $$ > pid; exec peer serve url", "background": true})
		rig.Until(t, "the server listens", func() bool { return strings.HasSuffix(site.Read("url"), "\n") })
		server := strings.TrimSpace(site.Read("url"))

		const look = `cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -o 'peer serv[e]'; peer get $(cat url)`
		rig.Contains(t, s.Run(look+"; kill -0 $(cat pid) && echo may signal"), "peer serve", "the dev server", "may signal")
		rig.Contains(t, s.Run("peer proxied "+server), "the dev server")
		rig.Contains(t, s.Use("webfetch", rig.Object{"url": server}), "the dev server")

		lacks(t, other.Run(look+"; peer proxied "+server), "peer serve", "the dev server")
		lacks(t, other.Use("webfetch", rig.Object{"url": server}), "the dev server")
		outside := fmt.Sprint(host.PID())
		for pid, line := range site.Processes() {
			if strings.HasPrefix(line, "peer serve") {
				outside += fmt.Sprint(" ", pid)
			}
		}
		rig.Equal(t, "the number of processes", len(strings.Fields(outside)), 2)
		lacks(t, other.Run("for p in "+outside+"; do kill -0 $p && echo may signal; done"), "may signal")

		host.Stop()
		site.AwaitNoProcesses()
	})
}

func TestWorkspaceCommitsInALinkedWorktree(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, _ rig.Object) {
		site.Write("../.gitconfig", "[user]\nname = A Person\nemail = person@example.invalid\n")
		site.Git("worktree", "add", "-q", "-b", "side", "../side")
		site.Write("untracked", notTheirs)
		site.Dir = filepath.Join(site.Home, "side")
		site.Env["PWD"] = site.Dir
		site.Serve()
		s := site.NewSession()
		rig.Contains(t, s.Run(`set -e; echo a > new; git add -A; git commit -qm 'From the sandbox'
			git switch -qc next; git stash -q; git gc -q; git status --short; echo all done`), "all done")
		rig.Contains(t, site.Git("log", "-1", "--format=%an: %s", "side"), "A Person: From the sandbox")
		lacks(t, s.Run("cat ../project/untracked"), notTheirs)
	})
}

func TestWorkspaceEndsAStubbornTree(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, _ rig.Object) {
		site.Config["lifecycle"] = rig.Object{"grace": 50}
		_, s := begin(site, rig.Shell(stubborn))
		awaitSleepers(t, site)
		s.Call(http.StatusOK, "POST", "/interrupt", nil)
		s.Await("idle")
		rig.Equal(t, "the sleepers", sleepers(site), 0)
	})
}

func TestAKilledBoxMakesItsCallUnknown(t *testing.T) {
	atWorkspace(t, func(t *testing.T, site *rig.Site, _ rig.Object) {
		site.UseSingleNode("it kills the box of one host")
		_, s := begin(site, rig.Shell("echo before; sleep 700 & exec sleep 600"))
		var status []byte
		rig.Until(t, "the command runs", func() bool {
			for pid, line := range site.Processes() {
				if line == "sleep 600" {
					status, _ = os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
				}
			}
			return len(status) > 0
		})
		awaitOutput(t, s, "before\n")
		_, rest, _ := strings.Cut(string(status), "PPid:")
		var box int
		_, err := fmt.Sscan(rest, &box)
		rig.Must(t, err)
		rig.Must(t, syscall.Kill(box, syscall.SIGKILL))
		rig.Contains(t, s.Await("unknown").Raw, "the sandbox's own process was killed")
		rig.Contains(t, lastResult(s).Raw, `before\n`)
		rig.Equal(t, "anything runs", runs(site, "sleep "), false)
	})
}

package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/front/rest"
)

const childData = "TEST_HOST_DATA"

// TestMain is also the host of the tests that need one in another process.
func TestMain(m *testing.M) {
	_ = os.Setenv("TROUPE_DISABLE_MODELS_FETCH", "1") // A key in the environment would start a fetch.
	dir := os.Getenv(childData)
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Start(Options{Host: actors.Options{DataDir: dir}})
	if err != nil {
		panic(err)
	}
	fmt.Println(s.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = s.Close(context.Background())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func spawn(t *testing.T, dir string) (url string, kill func()) {
	t.Helper()
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), childData+"="+dir)
	must(cmd.StdinPipe())
	stdout := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	return strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n'))), kill
}

func connect(t *testing.T, target Target) *Connection {
	t.Helper()
	c := must(Connect(t.Context(), target))
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

func env(pairs ...string) func(string) string {
	return func(name string) string {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestEnvironment(t *testing.T) {
	for want, getenv := range map[string]func(string) string{
		"/t":                     env("TROUPE_DATA=/t", "XDG_DATA_HOME=/x", "HOME=/h"),
		"/x/troupe":              env("TROUPE_DATA=", "XDG_DATA_HOME=/x", "HOME=/h"),
		"/h/.local/share/troupe": env("XDG_DATA_HOME=relative", "HOME=/h"),
		"":                       env(),
	} {
		if got, err := DefaultDataDir(getenv); got != want || (err != nil) != (want == "") {
			t.Errorf("data folder = %q, %v, want %q", got, err, want)
		}
	}
	for want, getenv := range map[string]func(string) string{
		"t": env("TROUPE_PASSWORD=t", "OPENCODE_PASSWORD=o"),
		"o": env("TROUPE_PASSWORD=", "OPENCODE_PASSWORD=o"),
	} {
		if got := EnvPassword(getenv); got != want {
			t.Errorf("password = %q, want %q", got, want)
		}
	}
}

func TestPasswordIsGeneratedOnceAndPrivate(t *testing.T) {
	dir := t.TempDir()
	// What a crash or a careless hand may have left.
	for _, path := range []string{PasswordFile(dir), PasswordFile(dir) + atomicfile.DraftSuffix} {
		must(0, os.WriteFile(path, []byte("\n"), 0o644))
	}
	first, second := must(keepPassword(dir)), must(keepPassword(dir))
	if len(first) < 20 || second != first || must(keepPassword(t.TempDir())) == first {
		t.Errorf("passwords %q and %q, want one long one for each folder", first, second)
	}
	if mode := must(os.Stat(PasswordFile(dir))).Mode(); mode != 0o600 {
		t.Errorf("mode = %v, want 0600", mode)
	}
}

func TestAGivenPasswordIsNotKept(t *testing.T) {
	dir := t.TempDir()
	must(0, must(Start(Options{Host: actors.Options{DataDir: dir}, Password: "given"})).Close(t.Context()))
	for _, path := range []string{PasswordFile(dir), filepath.Join(dir, recordFile)} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is there after the close: %v", path, err)
		}
	}
}

func TestNoFolderIsMadeForNothing(t *testing.T) {
	busy := must(net.Listen("tcp", Loopback+":0"))
	defer busy.Close()
	dir := filepath.Join(t.TempDir(), "data")
	if _, err := Start(Options{Host: actors.Options{DataDir: dir}, Port: busy.Addr().(*net.TCPAddr).Port}); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("on a busy port: %v", err)
	}
	if _, err := Connect(t.Context(), Target{Host: actors.Options{DataDir: dir, Passive: true}}); !errors.Is(err, ErrNoData) {
		t.Errorf("on a missing folder: %v", err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data folder was opened: %v", err)
	}
}

func TestTheRecordedHostIsUsedOnlyWhileItLives(t *testing.T) {
	host := actors.Options{DataDir: t.TempDir(), Passive: true}
	url, kill := spawn(t, host.DataDir)
	for _, target := range []Target{
		{Host: host},
		{Host: host, Password: "for another server"},
		{Host: host, URLs: []string{strings.Replace(url, Loopback, "localhost", 1) + "/"}},
	} {
		c := connect(t, target)
		if _, err := c.Sessions(t.Context(), client.Filter{}, 1); err != nil || c.Own != nil {
			t.Errorf("%+v: own host %v, error %v, want the recorded one", target, c.Own, err)
		}
	}

	kill()
	must(os.Stat(filepath.Join(host.DataDir, recordFile)))
	if record, live, err := Find(host.DataDir); live || err != nil {
		t.Fatalf("found %+v, %v after a kill", record, err)
	}
	if connect(t, Target{Host: host}).Own == nil {
		t.Error("connected to a dead host's port")
	}
}

func TestTheKeptPasswordGoesToNoOtherServer(t *testing.T) {
	dir := t.TempDir()
	spawn(t, dir)
	sent := make(chan string, 1)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		sent <- password
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer other.Close()
	_, err := connect(t, Target{URLs: []string{other.URL}, Host: actors.Options{DataDir: dir}}).Session(t.Context(), "ses_1")
	if len(sent) == 0 {
		t.Fatalf("the named server was not called: %v", err)
	}
	if password := <-sent; password != "" || !strings.Contains(fmt.Sprint(err), "refused the password") {
		t.Errorf("sent %q, and got %v", password, err)
	}
}

func TestLingerWaitsForSubscribers(t *testing.T) {
	c := connect(t, Target{Host: actors.Options{DataDir: t.TempDir()}})
	events := must(c.api.Open(t.Context(), "/api/event", rest.DefaultTimeout))
	ended, end := context.WithCancel(t.Context())
	end()
	if c.Own.Linger(ended) {
		t.Error("did not wait for a subscriber")
	}
	events.Close()
	if !c.Own.Linger(t.Context()) {
		t.Error("waited for nobody")
	}
}

func TestThePasswordFileMayHaveAByteOrderMark(t *testing.T) {
	dir := t.TempDir()
	for _, saved := range []string{"pw\n", "\uFEFFpw\r\n", "\xff\xfep\x00w\x00\r\x00\n\x00"} {
		if err := os.WriteFile(PasswordFile(dir), []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := must(KeptPassword(dir)); got != "pw" {
			t.Errorf("%q gives the password %q", saved, got)
		}
	}
}

// Package rig runs the built troupe binary for black-box tests.
//
// A [Site] is one user's machine: a scratch home, a git checkout, a config and
// a scripted model. The package guarantees that its programs inherit nothing
// from the environment but PATH, that they end with the test, and that a failed
// test shows what they printed. TestMain must call [Main].
//
//	site := rig.New(t)
//	site.Model.Expect(rig.Shell("sh test.sh"), scripted.Say("It fails."))
//	host := site.Serve()
//	s := site.NewSession()
//	s.Prompt("Run the test.")
//	s.Await("idle")
//	host.Kill()
package rig

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// Timeout bounds every wait. Only a failing test reaches it.
	Timeout = 2 * time.Minute
	// slowPoll is for conditions that a cluster must work to answer.
	slowPoll = 100 * time.Millisecond
)

// poll is the pause between two checks of a condition.
var poll = 10 * time.Millisecond

var binary, binaryDir, moduleRoot string

// Binary returns the path of the troupe under test.
func Binary() string { return binary }

// ModuleRoot returns the folder that holds go.mod.
func ModuleRoot() string { return moduleRoot }

// Main builds the binary, unless TROUPE_BINARY names one, and runs the tests.
func Main(m *testing.M) {
	flag.Parse()
	if *threeNodes {
		poll = slowPoll
	}
	withBinary(func() { m.Run() })
}

// RequireOnlyLoopback ends the tests if there is any other network. It is for those that
// run others' programs. stage names the part of .ci/run that runs them properly.
func RequireOnlyLoopback(stage string) {
	interfaces, err := net.Interfaces()
	if err != nil {
		log.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			log.Fatalf("these tests allow no network but loopback, and %s is up: use .ci/run %s", i.Name, stage)
		}
	}
}

func withBinary(use func()) {
	dir, err := os.MkdirTemp("", "troupe-binary")
	if err == nil {
		defer os.RemoveAll(dir)
		binaryDir = dir
		err = build(dir)
	}
	if err != nil {
		panic(err)
	}
	use()
}

func build(dir string) error {
	moduleRoot = os.Getenv(moduleVariable)
	if moduleRoot != "" {
		binary = os.Getenv("TROUPE_BINARY")
		return nil
	}
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	moduleRoot = filepath.Dir(strings.TrimSpace(string(gomod)))
	if given := os.Getenv("TROUPE_BINARY"); given != "" {
		binary, err = filepath.Abs(given)
		return err
	}
	binary = filepath.Join(dir, "troupe")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-tags=clockoffset", "-o", binary, "./cmd/troupe")
	cmd.Dir = moduleRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build troupe: %w\n%s", err, out)
	}
	return nil
}

var sourcesRead sync.Once

// DependOnSources keeps "go test" from reusing a result after the product has
// changed. Its cache sees what a test reads, but not what a child compiles.
func DependOnSources() {
	sourcesRead.Do(func() {
		_ = os.Getenv("TROUPE_BINARY")
		_ = filepath.WalkDir(moduleRoot, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
				return fs.SkipDir
			}
			return nil
		})
	})
}

// Eventually reports whether condition comes true within [Timeout].
func Eventually(condition func() bool) bool { return eventually(poll, condition) }

func eventually(pause time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(Timeout); !condition(); time.Sleep(pause) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Until waits for condition, and ends the test if it does not come true.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !Eventually(condition) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// Contains fails the test unless text holds each of parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

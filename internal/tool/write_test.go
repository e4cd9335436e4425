package tool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestWrite(t *testing.T) {
	f := newFixture(t, nil)
	f.returns(write(), input{"path": "x/y/a", "content": "one"}, "Created file successfully: x/y/a")
	f.returns(write(), input{"path": "x/y/a", "content": "two\r\n"}, "Wrote file successfully: x/y/a")
	f.fails(write(), onFile("x"), "is a directory")
	f.fails(write(), onFile("new/"), "does not name a file")
	f.fails(write(), onFile("x/y/a/b"), "not a directory")
	f.fails(write(), input{"path": "x/y/a", "content": strings.Repeat("x", maxFileBytes+1)}, "the limit is")
	if got := f.get("x/y/a"); got != "two\r\n" {
		t.Errorf("got %.40q", got)
	}
}

func TestSaveKeepsModeOwnerAndLinks(t *testing.T) {
	for _, tool := range []Tool{write(), edit()} {
		f := newFixture(t, map[string]string{"a": "a"})
		f.link("link", "a")
		if os.Getuid() == 0 {
			_ = os.Chown(f.at("a"), 1234, 1234) // A user namespace may refuse.
		}
		f.must(os.Chmod(f.at("a"), 0o751|fs.ModeSetuid))
		before, err := os.Stat(f.at("a"))
		f.must(err)
		reader, err := os.Open(f.at("a"))
		f.must(err)
		defer reader.Close()

		f.ok(tool, onFile("link"))

		after, err := os.Stat(f.at("a"))
		f.must(err)
		was, is := before.Sys().(*syscall.Stat_t), after.Sys().(*syscall.Stat_t)
		if after.Mode() != before.Mode() || is.Uid != was.Uid || is.Gid != was.Gid {
			t.Errorf("%s: mode %v, owner %d:%d", tool.Name, after.Mode(), is.Uid, is.Gid)
		}
		if to, _ := os.Readlink(f.at("link")); to != "a" || f.get("a") == "a" {
			t.Errorf("%s: link leads to %q, file holds %q", tool.Name, to, f.get("a"))
		}
		if old, _ := io.ReadAll(reader); string(old) != "a" {
			t.Errorf("%s wrote in place, where a crash would leave half a file", tool.Name)
		}
		f.returns(read(), input{"path": "."}, "Read directory ., entries 1-2\na\nlink")
	}
}

// dropRoot makes the whole process an ordinary user's until the test ends.
func dropRoot(t *testing.T) {
	const nobody = 65534
	if os.Getuid() != 0 {
		return
	}
	t.Cleanup(func() {
		if err := errors.Join(syscall.Seteuid(0), syscall.Setreuid(0, 0)); err != nil {
			t.Fatal(err)
		}
	})
	// In two steps, so that the saved user id stays root's and the cleanup can return to it.
	if err := errors.Join(syscall.Setreuid(nobody, 0), syscall.Seteuid(nobody)); err != nil {
		t.Skipf("root may write to any file, and cannot become another user here: %v", err)
	}
}

func TestReadOnlyFileIsRefused(t *testing.T) {
	dropRoot(t)
	f := newFixture(t, map[string]string{"a": "a", "writable": "a"})
	f.ok(edit(), onFile("writable"))
	f.must(os.Chmod(f.at("a"), 0o444))
	f.fails(edit(), onFile("a"), "permission denied")
}

func TestSaveYieldsToAnotherProgram(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "a"})
	planned, err := f.locate("a")
	f.must(err)
	err = f.change(t.Context(), planned, func(*target) ([]byte, error) {
		f.put("a", "theirs")
		return []byte("ours"), nil
	})
	if !errors.Is(err, errChanged) || f.get("a") != "theirs" {
		t.Errorf("error %v, file %q", err, f.get("a"))
	}
	f.returns(read(), input{"path": "."}, "Read directory ., entries 1-1\na")
}

func TestWaitForLockCanBeCancelled(t *testing.T) {
	unlock, err := lockFile(t.Context(), "/a")
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lockFile(ctx, "/a"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

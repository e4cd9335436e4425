package outputs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/secret"
)

// newStore returns a store for three files of 100 bytes each and 250 in all.
func newStore(dir string) *Store {
	s := New(Options{
		DataDir:   dir,
		Secrets:   secret.NewList(),
		FreeBytes: func() (uint64, error) { return 1 << 40, nil },
		Deleted:   func(session string) bool { return session == "ses_deleted" },
		Clock:     clock.System{},
	})
	s.limits = limits{fileBytes: 100, totalBytes: 250, files: 3}
	return s
}

func wantFile(t *testing.T, k Kept, content, note string) {
	t.Helper()
	got, _ := os.ReadFile(k.Path)
	if string(got) != content || !strings.Contains(k.Note, note) || !strings.HasSuffix(k.Note, k.Path) {
		t.Errorf("got %q with the note %q, want %q and %q", got, k.Note, content, note)
	}
}

// wantLeft checks which of the files exist: "x" stands for one that does, and "-" for one that does not.
func wantLeft(t *testing.T, want string, files ...Kept) {
	t.Helper()
	var got strings.Builder
	for _, k := range files {
		_, err := os.Stat(k.Path)
		got.WriteString(map[bool]string{true: "x", false: "-"}[err == nil])
	}
	if got.String() != want {
		t.Errorf("got %s, want %s", got.String(), want)
	}
}

var hundred = strings.Repeat("x", 100)

func TestAFileIsPrivateAndHoldsNoSecret(t *testing.T) {
	s := newStore(t.TempDir())
	s.options.Secrets.Add(nil, []string{"sk-0123456789"})
	f := s.Folder("ses_a").Create()
	for _, piece := range []string{"a sk-01", "23456", "789 b sk-"} {
		f.Add(piece)
	}
	k := f.Close()
	wantFile(t, k, "a [redacted] b sk-", "all of it")
	for path := k.Path; path != s.options.DataDir; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}

func TestTheNoteSaysWhatIsMissing(t *testing.T) {
	s := newStore(t.TempDir())
	folder := s.Folder("ses_a")
	wantFile(t, folder.Save(hundred), hundred, "all of it")
	wantFile(t, folder.Save(hundred+"y"), hundred, "Only its first 100 bytes")

	log := folder.OpenLog("m")
	log.Add(hundred)
	log.Add("late")
	wantFile(t, log.Close(), restartNote+"late", "too long to keep whole")

	s.options.MinFreeBytes = 1000
	s.options.FreeBytes = func() (uint64, error) { return uint64(1000 + headroom + 5 - s.total), nil }
	f := folder.Create()
	f.Add("fits")
	f.Add("does not")
	wantFile(t, f.Close(), "fits", "disk is nearly full. Only its first 4 bytes")
	wantFile(t, folder.Save(hundred), "", "could not be kept: the host's disk is nearly full")
}

func TestTheOldestMakeRoom(t *testing.T) {
	dir := t.TempDir()
	earlier := newStore(dir).Folder("ses_a").Save(hundred)
	folder := newStore(dir).Folder("ses_b")
	running := folder.OpenLog("m")
	running.Add(hundred)
	files := []Kept{earlier, {Path: running.Path()}, folder.Save(hundred)}
	wantLeft(t, "-xx", files...)
	files = append(files, folder.Save("a"), folder.Save("b"))
	wantLeft(t, "-x-xx", files...)
	running.Close()
}

func TestASweepFreesADiskThatOthersHaveFilled(t *testing.T) {
	s := newStore(t.TempDir())
	files := []Kept{s.Folder("ses_a").Save(hundred), s.Folder("ses_a").Save(hundred)}
	s.options.FreeBytes = func() (uint64, error) { return uint64(headroom + 150 - s.total), nil }
	s.sweep()
	wantLeft(t, "-x", files...)
}

func TestFilesGoWithTheirSessionAndWithAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t.TempDir())
		files := []Kept{s.Folder("ses_a").Save("a"), s.Folder("ses_b").Save("b"), s.Folder("ses_deleted").Save("c")}
		s.Forget("ses_a")
		wantLeft(t, "-xx", files...)
		go s.Run(t.Context())
		time.Sleep(maxAge - sweepPause/2)
		wantLeft(t, "-x-", files...)
		time.Sleep(2 * sweepPause)
		synctest.Wait()
		if left, _ := os.ReadDir(s.root); len(left) > 0 || s.total != 0 {
			t.Errorf("%v and %d bytes are left", left, s.total)
		}
	})
}

func TestALaterHostGoesOnWithAFile(t *testing.T) {
	for name, c := range map[string]struct {
		// The replay is head, a gap and tail.
		head       string
		gap        int64
		tail       string
		want, note string
	}{
		"all is replayed":          {"12345678", 0, "9", "123456789", "all of it"},
		"the file holds the gap":   {"12", 3, "6789", "123456789", "all of it"},
		"the gap goes beyond that": {"12", 6, "9", "123456" + fmt.Sprintf(gapNote, 2) + "9", "lost in a restart"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			first := newStore(dir).Folder("ses_a").OpenLog("m")
			first.Add("123456")
			first.Close()

			s := newStore(dir)
			second := s.Folder("ses_a").OpenLog("m")
			second.Add(c.head)
			second.Skip(c.gap)
			second.Add(c.tail)
			wantFile(t, second.Close(), c.want, c.note)
			if len(s.files) != 1 || s.total != int64(len(c.want)) {
				t.Errorf("the store counts %d files with %d bytes", len(s.files), s.total)
			}
		})
	}
}

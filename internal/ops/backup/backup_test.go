package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/persistence"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func quiet(Progress) {}

// written returns the backup that fill makes.
func written(t *testing.T, fill func(*Writer)) []byte {
	var b bytes.Buffer
	w := NewWriter(&b)
	fill(w)
	must(t, w.End(Report{Sessions: 1}))
	return b.Bytes()
}

func holding(t *testing.T, record string) []byte {
	return written(t, func(w *Writer) {
		must(t, w.Update(&persistence.Update{Commit: persistence.Commit{Stream: "s", Records: [][]byte{[]byte(record)}}}))
	})
}

func fileOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func recordIn(t *testing.T, dir string) (record string) {
	t.Helper()
	j, err := persistence.Open(dir, persistence.Options{})
	must(t, err)
	defer j.Close()
	must(t, j.Replay("s", 0, func(_ uint64, r []byte) bool { record = string(r); return true }))
	return record
}

func check(content []byte) error {
	_, err := read(bytes.NewReader(content), func(*frame) error { return nil })
	return err
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	whole := holding(t, "a record")
	must(t, check(whole))
	wantErr(t, check(append(slices.Clone(whole), 0)), "damaged")
	for i := range whole {
		changed := slices.Clone(whole)
		changed[i] ^= 0x80
		wantErr(t, check(changed), "damaged")
		wantErr(t, check(whole[:i]), "damaged")
	}
}

func TestALostPieceIsRefused(t *testing.T) {
	var b bytes.Buffer
	w := NewWriter(&b)
	must(t, w.out.Flush())
	before := b.Len()
	must(t, errors.Join(w.Update(&persistence.Update{}), w.out.Flush()))
	b.Truncate(before) // All that is left passes Snappy's own checks.
	must(t, w.End(Report{}))
	wantErr(t, check(b.Bytes()), "checksum")
}

func TestWhatThisReleaseCannotRestoreIsRefused(t *testing.T) {
	with := func(f frame) []byte { return written(t, func(w *Writer) { must(t, w.write(f)) }) }
	wantErr(t, check([]byte("troupe backup 2\n")), "use a newer troupe")
	wantErr(t, check(with(frame{header: header{Kind: beginFrame, Journal: persistence.FormatVersion + 1}})), "use a newer troupe")
	wantErr(t, check(with(frame{header{Kind: packFrame, Name: "../password"}, [][]byte{nil}})), "malformed")
	wantErr(t, check(with(frame{header: header{Kind: updateFrame}})), "malformed")
	_, err := readFrame(strings.NewReader("\xff\xff\xff\xff"))
	wantErr(t, err, "the limit")
}

func TestOnlyAWholeBackupReplacesTheFile(t *testing.T) {
	path, whole := fileOf(t, []byte("earlier")), holding(t, "later")
	var failed bytes.Buffer
	_ = NewWriter(&failed).Fail(errors.New("no quorum"))
	for cause, from := range map[string]io.Reader{"cut off": bytes.NewReader(whole[:len(whole)-1]), "no quorum": &failed} {
		_, err := Save(from, path, quiet)
		wantErr(t, err, cause)
		files, _ := os.ReadDir(filepath.Dir(path))
		if text, _ := os.ReadFile(path); string(text) != "earlier" || len(files) != 1 {
			t.Fatalf("the file holds %q, among %v", text, files)
		}
	}
	_, err := Save(bytes.NewReader(whole), filepath.Dir(path), quiet)
	wantErr(t, err, "not a regular file")
	_, err = Save(bytes.NewReader(whole), path, quiet)
	must(t, err)
	if text, _ := os.ReadFile(path); !bytes.Equal(text, whole) {
		t.Fatalf("the file holds %q", text)
	}
}

func TestASlowBackupTellsItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backup := written(t, func(w *Writer) {
			for i := range int64(5) {
				w.Progress(Progress{"Task", i, 5})
				time.Sleep(progressInterval / 2)
			}
		})
		var told []Progress
		_, err := Save(bytes.NewReader(backup), fileOf(t, nil), func(p Progress) { told = append(told, p) })
		if fmt.Sprint(told, err) != "[{Task 2 5} {Task 4 5}] <nil>" {
			t.Fatal(told, err)
		}
	})
}

func TestARestoreDestroysNothing(t *testing.T) {
	dir, later := filepath.Join(t.TempDir(), "data"), holding(t, "later")
	restore := func(content []byte, replace bool) (Restored, error) {
		return Restore(t.Context(), fileOf(t, content), dir, replace, quiet)
	}
	_, err := restore(later[:len(later)-1], false)
	wantErr(t, err, "cut off")
	if _, err := os.Stat(dir); err == nil {
		t.Fatal("a damaged backup has made the folder")
	}
	_, err = restore(holding(t, "earlier"), false)
	must(t, err)

	_, err = restore(later, false)
	wantErr(t, err, ErrOccupied.Error())
	_, err = restore(later[:len(later)-1], true)
	wantErr(t, err, "cut off")
	r, err := restore(later, true)
	must(t, err)
	if got := recordIn(t, dir) + " " + recordIn(t, r.Replaced); got != "later earlier" {
		t.Fatalf("the folder and what it replaced hold %q", got)
	}
}

func TestNoHostStartsOnHalfARestore(t *testing.T) {
	dir := t.TempDir()
	_, err := swap(dir, filepath.Join(dir, "a draft that is gone"))
	wantErr(t, err, "no such file")
	_, err = persistence.Open(dir, persistence.Options{})
	wantErr(t, err, "an unfinished restore")
}

func TestABackupThatLacksASessionKeepsTheOneBefore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backup")
	lost := []Damage{{Stream: "ses_1", Lost: true}}
	for i, damaged := range [][]Damage{nil, nil, lost, lost} {
		var content bytes.Buffer
		err := NewWriter(&content).End(Report{Sessions: i, Damaged: damaged})
		if err == nil {
			_, err = Save(&content, path, quiet)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for file, want := range map[string]int{path: 3, path + EarlierSuffix: 1} {
		if r, err := Check(t.Context(), file, quiet); err != nil || r.Sessions != want {
			t.Errorf("%s is backup %d, want %d: %v", file, r.Sessions, want, err)
		}
	}
}

func TestAPackThatIsReplacedMeanwhileIsCopiedWhole(t *testing.T) {
	first, second := fileOf(t, []byte("first")), fileOf(t, []byte("old"))
	content := written(t, func(w *Writer) {
		w.Progress = func(Progress) { must(t, os.Rename(fileOf(t, []byte("compacted")), second)) }
		must(t, w.Packs([]string{first, second}))
	})
	var last string
	_, err := read(bytes.NewReader(content), func(f *frame) error {
		if f.Kind == packFrame {
			last = string(f.parts[0])
		}
		return nil
	})
	if err != nil || last != "compacted" {
		t.Errorf("got %q, %v", last, err)
	}
}

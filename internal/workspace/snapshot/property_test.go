//go:build slow

package snapshot

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var histories = flag.String("histories", "12", "how many random histories TestCheckpointsAgreeWithGit tries")

// propertyTB reports to rapid, which shrinks a failure, and leaves the rest to the test.
type propertyTB struct {
	testing.TB
	rapid *rapid.T
}

func (t propertyTB) Fatal(args ...any)                 { t.rapid.Fatal(args...) }
func (t propertyTB) Fatalf(format string, args ...any) { t.rapid.Fatalf(format, args...) }
func (t propertyTB) Errorf(format string, args ...any) { t.rapid.Fatalf(format, args...) }
func (t propertyTB) Cleanup(f func())                  { t.rapid.Cleanup(f) }

var (
	// There are few names, so that files, links and folders take each other's places.
	names = rapid.SampledFrom([]string{"a", "a", "b", "b", "a.b", "index", "x.lock", "-n \"é\n\xff"})
	paths = rapid.Map(rapid.SliceOfN(names, 1, 3), func(names []string) string { return filepath.Join(names...) })
	texts = rapid.OneOf(
		rapid.SampledFrom([]string{"", "1\n", "2\r\n", "-> a", "-> ../b", "-> nowhere"}),
		rapid.Map(rapid.IntRange(100, 5000), lines),
	)
	// Many of these fail, or stop half-way, which is as good.
	gitCommands = rapid.SampledFrom([]string{
		"add -A", "add -A", "add -N .", "add a", "commit -m work", "commit -am work", "commit --amend -m again",
		"stash -u", "stash pop", "switch -c side main~", "switch -c side", "switch side", "switch main", "merge side",
		"rebase origin/main --exec false", "rebase side", "cherry-pick side", "reset HEAD~", "reset --hard",
		"rm -r --cached b", "mv a b", "tag -am tag v1", "gc", "pack-refs --all", "update-index --index-version=4",
		"update-index --split-index", "init --template= b/nested", "-C b/nested commit --allow-empty -m inner",
	})
)

// put makes room for a file or link, and writes it.
func (f *fixture) put(file, text string) {
	for _, dir := range parents(file) {
		if info, err := os.Lstat(f.at(dir)); err == nil && !info.IsDir() {
			f.remove(dir)
		}
	}
	f.remove(file)
	f.write(file, text)
}

// change does one random thing to the root.
func (f *fixture) change(t *rapid.T) {
	file := paths.Draw(t, "path")
	info, _ := os.Lstat(f.at(file))
	real, _ := filepath.EvalSymlinks(f.at(file))
	top, _ := filepath.EvalSymlinks(f.root)
	exists := real == filepath.Join(top, file) // with no link on the way
	switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
	case action < 4:
		_, _ = f.tryGit(strings.Fields(gitCommands.Draw(t, "git"))...)
	case action == 4:
		f.put(file+"/gone", "")
		f.remove(file + "/gone")
	case action == 5 && exists:
		f.remove(file)
	case action == 6 && exists:
		mode := rapid.SampledFrom([]fs.FileMode{0o700, 0o755, 0o711, 0o777}).Draw(t, "mode")
		f.must(os.Chmod(f.at(file), mode))
	case action == 7 && exists && info.Mode().IsRegular():
		f.insertLine(file, "line")
	default:
		f.put(file, texts.Draw(t, "text"))
	}
}

// gitsView returns all that git says about the root.
func (f *fixture) gitsView() string {
	var view strings.Builder
	for _, command := range []string{
		"diff-index HEAD --name-status --cached", "status", "ls-files -s -v --resolve-undo", "diff", "stash list",
		"log --all --reflog --raw --format=raw", "fsck --strict --no-dangling",
	} {
		out, err := f.tryGit(strings.Fields(command)...)
		said := strings.Split(out, "\n")
		slices.Sort(said) // Commits of the same second come in the order of the disk's directories.
		fmt.Fprintln(&view, command, strings.Join(said, "\n"), err)
	}
	return view.String()
}

func TestCheckpointsAgreeWithGit(t *testing.T) {
	if err := flag.Set("rapid.checks", *histories); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(r *rapid.T) {
		origin := newFixture(propertyTB{t, r})
		for range rapid.IntRange(0, 8).Draw(r, "files") {
			origin.put(paths.Draw(r, "path"), texts.Draw(r, "text"))
		}
		origin.commitAll("--object-format=" + rapid.SampledFrom([]string{"sha1", "sha256"}).Draw(r, "format"))
		c := origin.clone()
		type moment struct {
			id, view string
			files    map[string]string
		}
		var moments []moment
		wantMoment := func(m moment) {
			wantEqual(r, m.files, c.files())
			if id := c.take(); id != m.id {
				r.Fatalf("the snapshot is %s, want %s", id, m.id)
			}
			wantEqual(r, m.view, c.gitsView())
		}
		for range 2 {
			for range rapid.IntRange(1, 4).Draw(r, "calls") {
				for range rapid.IntRange(2, 8).Draw(r, "changes") {
					c.change(r)
				}
				c.checkpoint()
			}
			now := moment{id: c.last, view: c.gitsView(), files: c.files()}
			moments = append(moments, now)
			c = c.failOver()
			wantMoment(now)
		}
		// A fork goes back to an earlier checkpoint, also after a compaction.
		c.keep(anHourOn(), moments[0].id)
		c.must(c.store.Checkout(t.Context(), c.root, moments[0].id))
		wantMoment(moments[0])
	})
}

func wantEqual(t *rapid.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func TestOneLineCostsLittleInAFlatFolderAndALargeFile(t *testing.T) {
	var files []string
	for i := range 10_000 {
		files = append(files, fmt.Sprint("flat/file", i), fmt.Sprintln(i%50))
	}
	newClone(t, files...).wantSmallChanges("flat/file5000")
	// The first line makes it outgrow one object, and the second changes a chunk.
	newClone(t, "large", lines(maxFileSize)[:maxFileSize]).wantSmallChanges("large")
}

package tests

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/troupe/troupe/tests/internal/rig"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```.*?^```")
	markdownLink = regexp.MustCompile(`(?:\]\(|src=")([^)"\s]+)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
	manualPath   = regexp.MustCompile(`\bdocs/[\w/-]+\.(?:md|json|png)`)
	// configKey matches the call with which package config reads a key.
	configKey = regexp.MustCompile(`\.get\("(\w+)"\)`)
)

// hasAnchor reports whether a heading of the page gets that anchor on GitHub.
func hasAnchor(page []byte, anchor string) bool {
	for _, match := range heading.FindAllSubmatch(fencedBlock.ReplaceAll(page, nil), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(string(match[1])), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}

// linksIn returns what a file refers to, as paths from the root with any anchor: the
// relative links of a page, or the pages of the manual that any other file names.
func linksIn(name, text string) (targets []string) {
	if strings.HasSuffix(name, "_test.go") {
		// Below its package comment, a test makes up paths of its own.
		text, _, _ = strings.Cut("\n"+text, "\npackage ")
	}
	if !strings.HasSuffix(name, ".md") {
		return manualPath.FindAllString(text, -1)
	}
	for _, match := range markdownLink.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		link := match[1]
		switch {
		case strings.Contains(link, "://"):
		case strings.HasPrefix(link, "#"):
			targets = append(targets, name+link)
		default:
			targets = append(targets, path.Join(path.Dir(name), link))
		}
	}
	return targets
}

func targetExists(root fs.FS, target string) bool {
	name, anchor, anchored := strings.Cut(target, "#")
	if !anchored {
		_, err := fs.Stat(root, name)
		return err == nil
	}
	page, err := fs.ReadFile(root, name)
	return err == nil && hasAnchor(page, anchor)
}

// brokenLinks returns the number of links under root, and those that lead nowhere.
func brokenLinks(t *testing.T, root fs.FS) (checked int, broken []string) {
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "node_modules", "testdata", "dist"}, entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		isSource := slices.Contains([]string{".md", ".go"}, path.Ext(name))
		isScript := slices.Contains([]string{".ci", "deploy"}, path.Dir(name))
		if !isSource && !isScript {
			return nil
		}
		text, err := fs.ReadFile(root, name)
		for _, target := range linksIn(name, string(text)) {
			checked++
			if !targetExists(root, target) {
				broken = append(broken, name+": "+target)
			}
		}
		return err
	})
	rig.Must(t, err)
	return checked, broken
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	checked, broken := brokenLinks(t, os.DirFS(".."))
	if checked == 0 {
		t.Error("found no link")
	}
	for _, link := range broken {
		t.Errorf("%s does not exist", link)
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	_, got := brokenLinks(t, fstest.MapFS{
		"README.md":  {Data: []byte("[a](docs/a.md#a-hosts-keys) [b](docs/a.md#comment) [c](b.md) [d](https://example.com)")},
		"docs/a.md":  {Data: []byte("# A host's `keys`\n```sh\n# comment\n```\n[up](../README.md) [gone](#gone)")},
		"package.go": {Data: []byte("// See docs/a.md and docs/b.md.")},
	})
	want := []string{"README.md: docs/a.md#comment", "README.md: b.md", "docs/a.md: docs/a.md#gone", "package.go: docs/b.md"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

// readAll joins the files of the repository that match a pattern, leaving out tests.
func readAll(t *testing.T, pattern string) string {
	root := os.DirFS("..")
	names, err := fs.Glob(root, pattern)
	rig.Must(t, err)
	var all strings.Builder
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		text, err := fs.ReadFile(root, name)
		rig.Must(t, err)
		all.Write(text)
	}
	return all.String()
}

func TestTheReferenceNamesEveryConfigKey(t *testing.T) {
	reference := fencedBlock.ReplaceAllString(readAll(t, "docs/reference/*.md"), "")
	spans := regexp.MustCompile("`[^`\n]+`").FindAllString(reference, -1)
	named := regexp.MustCompile(`\w+`).FindAllString(strings.Join(spans, " "), -1)

	keys := configKey.FindAllStringSubmatch(readAll(t, "internal/config/*.go"), -1)
	if len(keys) == 0 {
		t.Error("found no config key")
	}
	for _, key := range keys {
		if !slices.Contains(named, key[1]) {
			t.Errorf("no page of docs/reference names the config key %s", key[1])
		}
	}
}

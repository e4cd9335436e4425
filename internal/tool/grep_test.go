package tool

import (
	"strings"
	"testing"
)

func TestGrep(t *testing.T) {
	f := newFixture(t, map[string]string{
		"a.go": "one\nTwo(\ntwo\n", "sub/b.txt": "two", "bin": "two\x00", "skipped": "two", ".gitignore": "skipped",
	})
	f.returns(grep(), input{"pattern": "tw."}, "Found 2 matches\na.go:\n  Line 3: two\n\nsub/b.txt:\n  Line 1: two\n")
	f.returns(grep(), input{"pattern": "two", "caseSensitive": false, "include": "*.go"}, "Found 2 matches\na.go:\n  Line 2: Two(\n  Line 3: two\n")
	f.returns(grep(), input{"pattern": "two", "include": "!*.go"}, "Found 1 matches\nsub/b.txt:\n  Line 1: two\n")
	f.returns(grep(), input{"pattern": "o(", "literal": true}, "Found 1 matches\na.go:\n  Line 2: Two(\n")
	f.returns(grep(), input{"pattern": "two", "path": "skipped"}, "Found 1 matches\nskipped:\n  Line 1: two\n")
	f.fails(grep(), input{"pattern": "o("}, "set literal")
	f.fails(grep(), input{"pattern": "a\nb"}, "within one line")
	f.fails(grep(), input{"pattern": strings.Repeat("a", maxPattern+1)}, "the limit is")
	f.fails(grep(), input{"pattern": "a", "path": "bin"}, "binary")
	f.fails(grep(), input{"pattern": "a", "path": "missing"}, "Search path not found")
}

func TestGrepLeavesOutSecrets(t *testing.T) {
	f := newFixture(t, map[string]string{".env": "key", "sub/prod.env": "key", ".env.local": "key", ".env.example": "key"})
	f.link("innocent", ".env")
	f.returns(grep(), input{"pattern": "key"}, "Found 1 matches\n.env.example:\n  Line 1: key\n"+leftOut(3))
	f.returns(grep(), input{"pattern": "key", "include": ".env"}, "No matches found"+leftOut(1))
	f.returns(grep(), input{"pattern": "key", "path": ".env"}, "Found 1 matches\n.env:\n  Line 1: key\n")
}

func TestGrepShowsTheMatchInALongLine(t *testing.T) {
	filler := strings.Repeat("€", 50_000)
	f := newFixture(t, map[string]string{"a": filler + "needle" + filler})
	if text, _ := f.ok(grep(), input{"pattern": "needle"}); !strings.Contains(text, "€needle€") || len(text) > maxShownLine+100 {
		t.Errorf("got %d bytes: %.100q", len(text), text)
	}
}

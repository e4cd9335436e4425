package snapshot

import (
	"bytes"
	"crypto/sha1"
	"os"
	"slices"
	"strings"
	"testing"
)

func FuzzDelta(f *testing.F) {
	text := lines(2000)
	f.Add([]byte(text), []byte(text[1000:]+"new"+text[:900]))
	f.Add([]byte(strings.Repeat("ab", 100)), []byte(strings.Repeat("ab", 150)))
	f.Add([]byte("source"), []byte{0, 3, 9})
	f.Fuzz(func(t *testing.T, from, to []byte) {
		if got, err := applyDelta(from, newSource(from).delta(to)); err != nil || !bytes.Equal(got, to) {
			t.Errorf("got %q, %v", got, err)
		}
		_, _ = applyDelta(from, to) // A damaged delta must not panic.
	})
}

func TestADeltaFindsWhatLiesBetweenChanges(t *testing.T) {
	text := lines(1 << 20)
	changed := "first" + text[:1000] + lines(5000) + text[500_000:] + text[1000:500_000] + "last"
	if size := len(newSource([]byte(text)).delta([]byte(changed))); size > 5200 {
		t.Errorf("the delta has %d bytes", size)
	}
}

// An index is written by commands, so none may crash the host.
func FuzzIndex(f *testing.F) {
	repository := newFixture(f)
	repository.write("a", "1", "dir/b", "1", "dir/sub/c", "1")
	repository.commitAll()
	for _, version := range []string{"2", "4"} {
		repository.git("update-index", "--index-version="+version)
		index, err := os.ReadFile(repository.at(".git/index"))
		repository.must(err)
		f.Add(index[:len(index)-sha1.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var stored []byte
		d := digester{maxSize: maxIndex, put: func(data []byte) (key, error) {
			stored = data
			return key{}, nil
		}}
		unhashed := slices.Concat(body, make([]byte, sha1.Size))
		if s, err := d.index(bytes.NewReader(unhashed)); err != nil || s.chunked {
			return
		}
		x, err := parseIndex(stored)
		if err != nil {
			t.Fatalf("the stored index does not parse: %v", err)
		}
		x.trees()
	})
}

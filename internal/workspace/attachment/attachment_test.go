package attachment

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

const limit = 16

func setUp(t *testing.T) (dir string, b Bounds) {
	dir = t.TempDir()
	err := errors.Join(
		os.Mkdir(dir+"/data", 0o700),
		os.WriteFile(dir+"/data/journal", []byte("x"), 0o600),
		os.WriteFile(dir+"/data two", []byte("text"), 0o600),
		os.WriteFile(dir+"/large", []byte(strings.Repeat("x", limit+1)), 0o600),
		os.Symlink(dir+"/data/journal", dir+"/link"),
		syscall.Mkfifo(dir+"/pipe", 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	return dir, Bounds{Bytes: limit, Refused: dir + "/data"}
}

func TestTheContentDecidesTheType(t *testing.T) {
	dir, bounds := setUp(t)
	uri := "file://" + dir + "/data%20two"
	files := []session.File{{URI: uri, Name: "n"}, {URI: "data:text/plain;base64,R0lGODlhAA=="}, {URI: "data:image/png,%3Cb%3E", MIME: "image/png"}}
	sent := slices.Clone(files)
	got, err := Load(t.Context(), files, bounds)
	want := []session.File{
		{URI: uri, Name: "n", MIME: "text/plain", Data: []byte("text")},
		{MIME: "image/gif", Data: []byte("GIF89a\x00")},
		{MIME: "text/plain", Data: []byte("<b>")},
	}
	if diff := cmp.Diff(want, got) + cmp.Diff(sent, files); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestLinesAndListings(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(
		os.WriteFile(dir+"/text", []byte("1\n2\r\n3\n4"), 0o600), os.WriteFile(dir+"/a\nb", nil, 0o600),
		os.Mkdir(dir+"/empty", 0o700), os.Mkdir(dir+"/full", 0o700),
	)
	for i := range maxEntries + 1 {
		err = errors.Join(err, os.Link(dir+"/text", dir+"/full/"+strconv.Itoa(i)))
	}
	if err != nil {
		t.Fatal(err)
	}
	load := func(name string) string {
		files, err := Load(t.Context(), []session.File{{URI: "file://" + dir + name}}, Bounds{Bytes: 1 << 20})
		if err != nil || files[0].MIME != "text/plain" {
			t.Fatalf("%s: %v, %v", name, files, err)
		}
		return string(files[0].Data)
	}
	for name, want := range map[string]string{
		"/text?start=2&end=3": "2\r\n3\n", "/text?start=3": "3\n4", "/text?end=1": "1\n", "/text?start=4&end=9": "4",
		"/":      "The directory holds:\n\"a\\nb\"\nempty/\nfull/\ntext\n",
		"/empty": "The directory holds:\n(nothing)\n",
	} {
		if got := load(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	if got := load("/full"); strings.Count(got, "\n") != maxEntries+2 || !strings.HasSuffix(got, "(and more)\n") {
		t.Errorf("the listing is not cut at its limit: %.100q", got)
	}
}

func TestWhatCannotBeAttached(t *testing.T) {
	dir, bounds := setUp(t)
	half := "data:," + strings.Repeat("x", limit/2)
	for _, test := range []struct {
		cause string
		uris  []string
	}{
		{"absolute path", []string{"notes.txt"}},
		{"absolute path", []string{"file:notes.txt"}},
		{"no such file", []string{"file://" + dir + "/none"}},
		{"request_bytes", []string{"file://" + dir}},
		{"request_bytes", []string{"file://" + dir + "/large?end=1"}},
		{"line numbers", []string{"file://" + dir + "/data%20two?start=0"}},
		{"line numbers", []string{"file://" + dir + "/data%20two?start=2&end=1"}},
		{"line numbers", []string{"file://" + dir + "/data%20two?end=x"}},
		{"no line 2", []string{"file://" + dir + "/data%20two?start=2"}},
		{"data folder", []string{"file://" + dir + "/data"}},
		{"not a regular file", []string{"file://" + dir + "/pipe"}},
		{"data folder", []string{"file://" + dir + "/data/journal"}},
		{"data folder", []string{"file://" + dir + "/link"}},
		{"request_bytes", []string{"file://" + dir + "/large"}},
		{"request_bytes", []string{half, half, "data:,x"}},
		{"comma", []string{"data:text/plain"}},
		{"base64", []string{"data:;base64,!"}},
		{"not UTF-8", []string{"data:,%ff"}},
		{"not UTF-8", []string{"data:,a%00"}},
		{"the limit is", slices.Repeat([]string{"data:,"}, MaxFiles+1)},
	} {
		var files []session.File
		for _, uri := range test.uris {
			files = append(files, session.File{URI: uri})
		}
		if _, err := Load(t.Context(), files[:len(files)-1], bounds); err != nil {
			t.Errorf("%s, without the last: %v", test.uris[0], err)
		}
		if _, err := Load(t.Context(), files, bounds); !errors.Is(err, session.ErrInvalid) || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%s: got %v, want %s", test.uris[0], err, test.cause)
		}
	}
}

func TestLoadStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Load(ctx, []session.File{{URI: "data:,"}}, Bounds{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAByteOrderMarkChoosesTheEncoding(t *testing.T) {
	path := t.TempDir() + "/text"
	for _, saved := range []string{"\uFEFFa\né", "\xff\xfea\x00\n\x00\xe9\x00", "\xfe\xff\x00a\x00\n\x00\xe9"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		for uri, want := range map[string]string{
			"data:," + url.PathEscape(saved): "a\né",
			"file://" + path:                 "a\né",
			"file://" + path + "?start=2":    "é",
		} {
			got, err := Load(t.Context(), []session.File{{URI: uri}}, Bounds{Bytes: limit})
			if err != nil || string(got[0].Data) != want {
				t.Errorf("%q as %s: got %v, %v", saved, uri, got, err)
			}
		}
		// The decoded text would fit, but not all of it was read.
		if _, err := Load(t.Context(), []session.File{{URI: "file://" + path}}, Bounds{Bytes: 5}); err == nil {
			t.Errorf("%q was attached beyond the limit", saved)
		}
	}
}

func TestARefusedInlineFileIsNamed(t *testing.T) {
	for _, uri := range []string{"data:,caf%E9", "data:,%FF%FEa%00%00%D8"} {
		_, err := Load(t.Context(), []session.File{{URI: uri, Name: "notes.txt"}}, Bounds{Bytes: limit})
		if err == nil || !strings.Contains(err.Error(), `cannot attach "notes.txt": it is not UTF-8`) {
			t.Errorf("%s: got %v", uri, err)
		}
	}
}

// Package attachment reads the files that come with a prompt.
//
// It guarantees that what [Load] and then [Fit] leave is text, an image or a PDF that a
// model can be sent, within a bound, and that it never waits on a pipe or a device. A
// directory becomes a listing, and a file: URI may select lines of a text with
// ?start=&end=.
package attachment

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/media"
	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	// MaxFiles bounds the attachments of one prompt.
	MaxFiles = 100
	// maxEntries bounds the listing of a directory.
	maxEntries = 1000

	textType = "text/plain"
)

// Bounds say what may be attached.
type Bounds struct {
	// Bytes bounds all of a prompt's files together.
	Bytes int
	// Refused is a folder that is never read: the host's data.
	Refused string
	// Sandbox is the session's. Its own home and temporary folder may lie in Refused.
	Sandbox *policy.Policy
}

// Load returns the files with their content. A file that cannot be attached
// gives an error that wraps [session.ErrInvalid], or else [workspace.ErrHung].
func Load(ctx context.Context, files []session.File, b Bounds) ([]session.File, error) {
	if len(files) > MaxFiles {
		return nil, fmt.Errorf("%w: %d attachments, and the limit is %d", session.ErrInvalid, len(files), MaxFiles)
	}
	files = slices.Clone(files)
	for i := range files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		name := nameOf(files[i])
		err := load(&files[i], b)
		if errors.Is(err, workspace.ErrHung) {
			return nil, err
		}
		if err != nil {
			return nil, refusal(name, err)
		}
		b.Bytes -= len(files[i].Data)
	}
	return files, nil
}

// Fit fits the images among loaded files to the limits, in place. An image that cannot be
// fitted gives an error that wraps [session.ErrInvalid]. A damaged one that needs no change
// is left to the provider, whose refusal only puts a note in its place.
func Fit(ctx context.Context, files []session.File, limits media.Limits) error {
	for i, f := range files {
		if f.MIME == textType {
			continue
		}
		fitted, err := media.Fit(ctx, f.Data, limits)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return refusal(cmp.Or(f.URI, f.Name, fmt.Sprint("file ", i+1)), err)
		}
		files[i].MIME = fitted.Type
		files[i].Data = fitted.Data
	}
	return nil
}

func refusal(name string, err error) error {
	return fmt.Errorf("%w: cannot attach %.200q: %w", session.ErrInvalid, name, err)
}

// nameOf names a file in an error. A data: URI is the last resort, since it tells a person nothing.
func nameOf(f session.File) string {
	if f.Name != "" && strings.HasPrefix(f.URI, "data:") {
		return f.Name
	}
	return f.URI
}

// BytesOnDisk returns about how much [Load] will read of the files.
func BytesOnDisk(files []session.File) (size int64) {
	for _, f := range files[:min(len(files), MaxFiles)] {
		if strings.HasPrefix(f.URI, "data:") {
			continue
		}
		// Load reports what is wrong with a file.
		if u, err := url.Parse(f.URI); err == nil {
			info, err := workspace.Lookup(filepath.Dir(u.Path), func() (os.FileInfo, error) { return os.Stat(u.Path) })
			if err == nil {
				size += info.Size()
			}
		}
	}
	return size
}

// load fills in f's content and type from its URI.
func load(f *session.File, b Bounds) (err error) {
	f.Blob = nil // A client may not refer to a stored blob.
	if inline, ok := strings.CutPrefix(f.URI, "data:"); ok {
		f.URI = ""
		f.Data, err = decode(inline)
		f.Data = withoutMark(f.Data)
	} else {
		f.Data, err = read(f.URI, b)
	}
	if err != nil {
		return err
	}
	// Go by the content, not the label: a mislabelled file in the history would make the
	// provider refuse every later request.
	f.MIME = media.Type(f.Data)
	switch {
	case len(f.Data) > b.Bytes:
		return errors.New("the attachments are larger than limits.request_bytes")
	case f.MIME != "":
		// An image or a PDF keeps its type.
	case utf8.Valid(f.Data) && !bytes.ContainsRune(f.Data, 0):
		f.MIME = textType
	default:
		return errors.New("it is not UTF-8 text, a PNG, JPEG, GIF, WebP, BMP or TIFF image, or a PDF")
	}
	return nil
}

// withoutMark turns text that has a byte order mark into plain UTF-8. It returns other data,
// and malformed UTF-16, as it is.
func withoutMark(data []byte) []byte {
	isUTF16 := strings.HasPrefix(http.DetectContentType(data), "text/plain; charset=utf-16")
	if isUTF16 && text.Valid(data) {
		return []byte(text.Decode(data))
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}

func decode(inline string) ([]byte, error) {
	header, content, ok := strings.Cut(inline, ",")
	if !ok {
		return nil, errors.New("a data: URI needs a comma")
	}
	if strings.HasSuffix(header, ";base64") {
		return base64.StdEncoding.DecodeString(content)
	}
	unescaped, err := url.PathUnescape(content)
	return []byte(unescaped), err
}

func read(uri string, b Bounds) ([]byte, error) {
	u, err := url.Parse(uri)
	if err != nil || !isLocalFile(u) {
		return nil, errors.New("give a data: URI, or a file: URI with an absolute path")
	}
	// The file may be on another mount than the session's directory.
	path, err := workspace.Lookup(filepath.Dir(u.Path), func() (string, error) { return realPath(u.Path, b.Sandbox) })
	if err != nil {
		return nil, err
	}
	if isWithin(path, b.Refused) && !b.Sandbox.IsPrivate(path) {
		return nil, errors.New("it is in the host's data folder")
	}
	if err := b.Sandbox.CheckRead(path); err != nil {
		return nil, err
	}
	file, info, err := safefile.Open(path, safefile.AllowDir|safefile.NoLinks)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.IsDir() {
		return list(file)
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(b.Bytes)+1))
	if err != nil || len(data) > b.Bytes {
		return data, err // The caller reports a file that is too large.
	}
	data = withoutMark(data)
	if query := u.Query(); query.Has("start") || query.Has("end") {
		return selectLines(data, query)
	}
	return data, nil
}

// realPath tells nothing of a file that a sandbox of the level Workspace cannot see, not even whether it exists.
func realPath(path string, sandbox *policy.Policy) (string, error) {
	if sandbox == nil || sandbox.Level != policy.Workspace {
		return filepath.EvalSymlinks(path)
	}
	real, _ := workspace.Trace(path)
	return real, sandbox.CheckRead(real)
}

func isLocalFile(u *url.URL) bool {
	isLocalHost := u.Host == "" || u.Host == "localhost"
	return u.Scheme == "file" && isLocalHost && filepath.IsAbs(u.Path)
}

// isWithin reports whether path, which has no links in it, is dir or lies below it. dir may be "".
func isWithin(path, dir string) bool {
	if dir == "" {
		return false
	}
	real, err := filepath.EvalSymlinks(dir)
	return err == nil && strings.HasPrefix(path+"/", real+"/")
}

// selectLines returns the lines from start to end, which count from 1 and are
// both included. They default to the first line and the last.
func selectLines(data []byte, query url.Values) ([]byte, error) {
	start, startErr := strconv.Atoi(cmp.Or(query.Get("start"), "1"))
	end, endErr := strconv.Atoi(cmp.Or(query.Get("end"), strconv.Itoa(math.MaxInt)))
	if startErr != nil || endErr != nil || start < 1 || end < start {
		return nil, errors.New("start and end must be line numbers from 1, in that order")
	}
	var selected []byte
	n := 0
	for line := range bytes.Lines(data) {
		n++
		if start <= n && n <= end {
			selected = append(selected, line...)
		}
	}
	if n < start {
		return nil, fmt.Errorf("it has no line %d, only %d lines", start, n)
	}
	return selected, nil
}

// list returns a directory's names, one to a line, with a slash after directories.
func list(dir *os.File) ([]byte, error) {
	entries, err := dir.ReadDir(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var names []string
	for _, entry := range entries[:min(len(entries), maxEntries)] {
		name := entry.Name()
		if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			name = strconv.Quote(name)
		}
		if entry.IsDir() {
			name += "/"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	if len(entries) > maxEntries {
		names = append(names, "(and more)")
	}
	// The first line also keeps a file's name from being taken for an image's signature.
	return []byte("The directory holds:\n" + cmp.Or(strings.Join(names, "\n"), "(nothing)") + "\n"), nil
}

package snapshot

import (
	"bufio"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const gitName = ".git"

// A form says how a file on disk derives from the content that is stored. Its values are part of the format.
type form byte

const (
	asIs form = iota
	// A loose object is stored inflated and without its header. So a blob shares the
	// objects of the file that was added, and a tree can be sent as a delta.
	gitBlob
	gitTree
	gitCommit
	gitTag
	// An index is stored without its stat data, which git status rewrites.
	gitIndex
)

var objectTypes = [...]string{gitBlob: "blob", gitTree: "tree", gitCommit: "commit", gitTag: "tag"}

func (f form) isLoose() bool { return f >= gitBlob && f <= gitTag }

// errNotGit is a file in a git directory that does not hold what its name suggests.
var errNotGit = errors.New("not in git's format")

// The functions below take a path from the root, with a leading slash.

// inGitDir reports whether path lies in a git directory: the root's, or a nested repository's.
func inGitDir(path string) bool { return strings.Contains(path, "/.git/") }

// isLock reports whether the file at path is one of git's locks. Nobody would release a restored one.
func isLock(path string) bool { return strings.HasSuffix(path, ".lock") && inGitDir(path) }

// isAlternates reports whether the file at path names the mirror, which lies elsewhere on each node.
func isAlternates(path string) bool {
	return strings.HasPrefix(path, "/.git/") && strings.HasSuffix(path, "/objects/info/alternates")
}

// suggestedForm returns the form that a file's path suggests. For any loose object that is gitBlob.
func suggestedForm(path string) form {
	if !inGitDir(path) {
		return asIs
	}
	if strings.HasSuffix(path, "/index") {
		return gitIndex
	}
	const hexDigits = "0123456789abcdef"
	dir := strings.TrimSuffix(strings.TrimRight(path, hexDigits), "/")
	if strings.HasSuffix(strings.TrimRight(dir, hexDigits), "/objects/") {
		return gitBlob
	}
	return asIs
}

func objectHeader(f form, size int64) string { return fmt.Sprintf("%s %d\x00", objectTypes[f], size) }

// looseObject stores the content of one of git's loose objects.
func (d *digester) looseObject(file io.Reader) (state, error) {
	inflated, err := zlib.NewReader(file)
	if err != nil {
		return state{}, errNotGit
	}
	in := bufio.NewReader(inflated)
	header, _ := in.ReadSlice(0) // A part of a header matches no type.
	_, digits, _ := strings.Cut(strings.TrimSuffix(string(header), "\x00"), " ")
	size, _ := strconv.ParseInt(digits, 10, 64)
	for f := gitBlob; f <= gitTag; f++ {
		if string(header) == objectHeader(f, size) && size <= d.maxSize {
			s, err := d.content(&objectBody{in: in, left: size})
			s.form = f
			return s, err
		}
	}
	return state{}, errNotGit
}

// An objectBody fails with errNotGit unless it holds exactly as many bytes as its header says.
type objectBody struct {
	in   io.Reader
	left int64
}

func (b *objectBody) Read(p []byte) (int, error) {
	n, err := b.in.Read(p)
	b.left -= int64(n)
	complete := errors.Is(err, io.EOF) && b.left == 0
	if b.left < 0 || (err != nil && !complete) {
		return 0, errNotGit
	}
	return n, err
}

// writeLooseObject writes a loose object as git stores it. It reuses z, which is costly to make.
func (r *reader) writeLooseObject(w io.Writer, z *zlib.Writer, s state) error {
	size, write, err := r.open(s)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(w)
	z.Reset(buffered)
	if _, err := io.WriteString(z, objectHeader(s.form, size)); err != nil {
		return err
	}
	if err := write(z); err != nil {
		return err
	}
	if err := z.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

package outputs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe/troupe/internal/secret"
)

const (
	// restartNote begins a log that has started again.
	restartNote = "[The earlier output was dropped, because the file reached its limit.]\n"
	// gapNote stands for output that was printed while no host was there, and was too long to hold.
	gapNote = "\n[%d bytes are missing here. They were printed while the host was restarting.]\n"
	// nameLength is the length of a file's name, without its extension.
	nameLength = 12
)

// File is one output while it is written. Its methods do not fail, since trouble with a
// file must not stop a command: [File.Close] tells what was kept. It serves one goroutine at a time.
type File struct {
	store   *Store
	secrets *secret.List
	file    *os.File
	entry   *entry
	size    int64
	// held is the end of the text so far, which may be the start of a secret.
	held string
	// written is how much of the text to come an earlier host has put in the file.
	written int64
	// hasGap says that some of the text never came.
	hasGap bool
	// isLog makes a full file start again, and restarted says that it has.
	isLog, restarted bool
	// err is why the file takes no more.
	err error
}

// Create returns a new file, which keeps the start of an output that is over the limit.
func (f Folder) Create() *File {
	return f.Open(strings.ToLower(rand.Text()))
}

// Open is [Folder.Create] for the command with the given marker. The caller adds the output from
// its start. If an earlier host has begun the file, what that has written is passed over.
func (f Folder) Open(marker string) *File {
	name := strings.ReplaceAll(marker, "-", "")
	return f.open(name[:min(len(name), nameLength)] + ".txt")
}

// OpenLog is [Folder.Open] for a job, whose latest output matters most.
func (f Folder) OpenLog(marker string) *File {
	file := f.open(logName(marker))
	file.isLog = true
	return file
}

func (f Folder) open(name string) *File {
	file := &File{store: f.store, secrets: f.secrets}
	file.file, file.entry, file.err = f.openEntry(name)
	if file.err != nil {
		return file
	}
	if info, err := file.file.Stat(); err == nil {
		file.size = info.Size()
		file.written = file.size
	}
	return file
}

// openEntry opens a file for appending, and makes it if it is missing.
func (f Folder) openEntry(name string) (*os.File, *entry, error) {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load()
	if err := s.makeRoom(0, 1); err != nil {
		return nil, nil, err
	}
	if err := os.MkdirAll(f.Path(), 0o700); err != nil {
		return nil, nil, err
	}
	path := filepath.Join(f.Path(), name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(s.files, func(e *entry) bool { return e.path == path })
	if i < 0 {
		i = len(s.files)
		s.files = append(s.files, &entry{session: f.session, path: path})
	}
	s.files[i].open = true
	return file, s.files[i], nil
}

// Save keeps text in a new file.
func (f Folder) Save(text string) Kept {
	file := f.Create()
	file.Add(text)
	return file.Close()
}

// Path returns where the file is, or "" if it could not be made.
func (f *File) Path() string {
	if f.entry == nil {
		return ""
	}
	return f.entry.path
}

// Stopped reports whether the file takes no more text.
func (f *File) Stopped() bool { return f.err != nil }

// Add appends text, without the secrets in it.
func (f *File) Add(text string) {
	if f.Stopped() {
		return
	}
	text, f.held = f.secrets.RedactPiece(f.held + text)
	f.err = f.write(text)
}

// Skip stands for n bytes of output that are not to be had. They are counted before
// cleaning, so a file may repeat a little of what follows them, but never lacks it.
func (f *File) Skip(n int64) {
	if f.Stopped() {
		return
	}
	f.err = f.write(f.secrets.Redact(f.held))
	f.held = ""
	missing := n - f.written
	f.written = max(-missing, 0)
	if missing > 0 && !f.Stopped() {
		f.hasGap = true
		f.err = f.write(fmt.Sprintf(gapNote, missing))
	}
}

func (f *File) write(text string) error {
	known := min(f.written, int64(len(text)))
	f.written -= known
	text = text[known:]
	limit := f.store.limits.fileBytes
	if f.isLog && f.size+int64(len(text)) > limit {
		if err := f.file.Truncate(0); err != nil {
			return err
		}
		f.size = 0
		f.restarted = true
		text = restartNote + text
	}
	fitting := text[:min(int64(len(text)), limit-f.size)]
	if err := f.store.resize(f.entry, f.size+int64(len(fitting))); err != nil {
		return err
	}
	n, err := f.file.WriteString(fitting)
	f.size += int64(n)
	if err == nil && n < len(text) {
		return fmt.Errorf("a file may have %d MiB", limit>>20)
	}
	return err
}

// Kept is what has become of an output.
type Kept struct {
	// Path is "" if there is no file.
	Path string
	// Note tells the model where the output is, and what is missing there.
	Note string
}

// Close ends the file.
func (f *File) Close() Kept {
	if !f.Stopped() {
		f.err = f.write(f.secrets.Redact(f.held))
	}
	if f.file != nil {
		if err := f.file.Close(); f.err == nil {
			f.err = err
		}
		f.store.finish(f.entry)
	}
	reason := f.err
	if errno, ok := errors.AsType[syscall.Errno](reason); ok {
		reason = errno // The note is long enough with one path.
	}
	path := f.Path()
	switch {
	case reason != nil && (f.size == 0 || errors.Is(reason, errRemoved)):
		return Kept{Note: fmt.Sprintf("The rest could not be kept: %v.", reason)}
	case f.restarted && reason != nil:
		return Kept{path, fmt.Sprintf("It could not be kept whole: %v. Only a part is in %s", reason, path)}
	case f.restarted:
		return Kept{path, "It was too long to keep whole. Only its end is in " + path}
	case reason != nil:
		return Kept{path, fmt.Sprintf("It could not be kept whole: %v. Only its first %d bytes are in %s", reason, f.size, path)}
	case f.hasGap:
		return Kept{path, "A part of it was lost in a restart of the host. The rest is in " + path}
	}
	return Kept{path, "To see all of it, grep or read " + path}
}

package outputs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// restartNote begins a log that has started again.
const restartNote = "[The earlier output was dropped, because the file reached its limit.]\n"

// File is one output while it is written. Its methods do not fail, since trouble with a
// file must not stop a command: [File.Close] tells what was kept. It serves one goroutine at a time.
type File struct {
	store *Store
	file  *os.File
	entry *entry
	size  int64
	// held is the end of the text so far, which may be the start of a secret.
	held string
	// isLog makes a full file start again, and restarted says that it has.
	isLog, restarted bool
	// err is why the file takes no more.
	err error
}

// Create returns a new file, which keeps the start of an output that is over the limit.
func (f Folder) Create() *File {
	const nameLength = 12
	file, e, err := f.create(strings.ToLower(rand.Text()[:nameLength]) + ".txt")
	return &File{store: f.store, file: file, entry: e, err: err}
}

// CreateLog is [Folder.Create] for the job with the given marker, whose latest output matters most.
func (f Folder) CreateLog(marker string) *File {
	file, e, err := f.create(logName(marker))
	return &File{store: f.store, file: file, entry: e, err: err, isLog: true}
}

// create makes a new, empty file.
func (f Folder) create(name string) (*os.File, *entry, error) {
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
	e := &entry{session: f.session, path: filepath.Join(f.Path(), name), open: true}
	file, err := os.OpenFile(e.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	s.files = append(s.files, e)
	return file, e, nil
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
	text, f.held = f.store.options.Secrets.RedactPiece(f.held + text)
	f.err = f.write(text)
}

func (f *File) write(text string) error {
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
		f.err = f.write(f.store.options.Secrets.Redact(f.held))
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
	}
	return Kept{path, "To see all of it, grep or read " + path}
}

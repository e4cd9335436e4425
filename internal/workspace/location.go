// Package workspace finds the checkout that a session works in, and writes the
// system prompt for it.
//
// It starts no process and never blocks on a special file. Equal inputs and
// files give equal bytes, so that providers' prompt caches hit. Callers owe it
// a [Location] that came from [Resolve].
package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/troupe/troupe/actors/session"
)

// maxPointer bounds the files in which git names another directory.
const maxPointer = 4096

// Location is a working directory and the workspace around it.
type Location struct {
	// Directory is absolute and clean.
	Directory string
	// Root is the root of the checkout that holds Directory, or else Directory.
	Root string
	// Project is 40 hex digits that name the checkout by its real path. Linked
	// worktrees share their main checkout's.
	Project string
	// Subpath leads from Root to Directory. It is empty when they are the same.
	Subpath string
	Git     bool
}

// Resolve locates dir. A relative path is [session.ErrInvalid], and anything
// else that is not a directory is [session.ErrNoDirectory].
func Resolve(dir string) (Location, error) {
	if !filepath.IsAbs(dir) || strings.ContainsRune(dir, 0) {
		return Location{}, fmt.Errorf("%w: directory %.200q is not an absolute path", session.ErrInvalid, dir)
	}
	dir = filepath.Clean(dir)
	// The final separator makes anything but a directory an error.
	real, err := filepath.EvalSymlinks(dir + "/")
	if err != nil {
		return Location{}, fmt.Errorf("%w: %.200q: %.300w", session.ErrNoDirectory, dir, err)
	}
	loc := Location{Directory: dir, Root: dir}
	identity := real
	// Like git, search upwards from the real path.
	for root := real; ; root = filepath.Dir(root) {
		if gitDir, ok := findGitDir(root); ok {
			loc.Git, identity = true, gitDir
			if filepath.Base(gitDir) == ".git" {
				identity = filepath.Dir(gitDir) // So that "git init" keeps the project.
			}
			loc.Subpath = strings.TrimPrefix(real[len(root):], "/")
			loc.Root = spelledRoot(dir, root, loc.Subpath)
			break
		}
		if root == filepath.Dir(root) {
			break
		}
	}
	sum := sha256.Sum256([]byte(identity))
	loc.Project = hex.EncodeToString(sum[:20])
	return loc, nil
}

// Levels returns the directories from l.Root down to l.Directory.
func (l Location) Levels() []string {
	dirs := []string{l.Root}
	for name := range strings.FieldsFuncSeq(l.Subpath, func(r rune) bool { return r == '/' }) {
		dirs = append(dirs, filepath.Join(dirs[len(dirs)-1], name))
	}
	return dirs
}

// spelledRoot returns root as dir spells it, if dir passes through it.
func spelledRoot(dir, root, subpath string) string {
	if subpath == "" {
		return dir
	}
	spelled, ok := strings.CutSuffix(dir, "/"+subpath)
	if ok && spelled != root {
		real, err := filepath.EvalSymlinks(spelled)
		if err == nil && real == root {
			return spelled
		}
	}
	return root
}

// findGitDir returns the git directory that all worktrees of the checkout at
// root share, if there is a checkout at root.
func findGitDir(root string) (string, bool) {
	dir := filepath.Join(root, ".git")
	info, err := os.Stat(dir)
	if err != nil {
		return "", false
	}
	if info.IsDir() {
		return dir, true
	}
	pointer, _ := readHead(dir, maxPointer)
	target, ok := strings.CutPrefix(string(pointer), "gitdir:")
	if !ok {
		return "", false
	}
	dir = absolute(root, strings.TrimSpace(target))
	if common, _ := readHead(filepath.Join(dir, "commondir"), maxPointer); len(common) > 0 {
		dir = absolute(dir, strings.TrimSpace(string(common)))
	}
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		dir = real
	}
	return dir, true
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// readHead returns up to limit bytes of a regular file, and nothing of any other kind.
func readHead(path string, limit int) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	// O_NONBLOCK covers a FIFO that has taken the file's place since.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, min(info.Size(), int64(limit)))
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // It has shrunk since.
	}
	return data[:n], err
}

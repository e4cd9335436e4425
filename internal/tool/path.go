package tool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe/troupe/internal/base/safefile"
)

// The limits on a path: its bytes, and the symbolic links followed in it.
const (
	maxPath  = 4096
	maxLinks = 40
)

// target is a path that a model named. It need not exist.
type target struct {
	spelled string      // absolute and clean
	real    string      // with every symbolic link followed; the only path that is opened
	info    fs.FileInfo // of real, or nil if nothing was there
	root    string      // the workspace's real path
	roots   []string    // root, and the workspace as the session spells it
	// resources holds spelled and, if it differs, real, as rules see them.
	resources []string
	// previewed says that a change is approved only for the file that info describes.
	previewed bool
}

// name is what results and errors call t.
func (t *target) name() string { return t.resources[0] }

func (t *target) isDir() bool { return t.info != nil && t.info.IsDir() }

// locate is resolve for a file tool, which is refused the data folder.
func (env *Env) locate(path string) (*target, error) {
	t, trail, err := env.resolve(path)
	if err != nil {
		return nil, err
	}
	// Comparing files, not names, also covers bind mounts and a disk that ignores case.
	if data := env.dataDir(); slices.ContainsFunc(trail, func(f fs.FileInfo) bool { return os.SameFile(f, data) }) {
		return nil, failf("%s is in the host's data folder, which tools may not use.", path)
	}
	return t, nil
}

// resolve resolves a path against the working directory. The trail is that of [follow].
func (env *Env) resolve(path string) (*target, []fs.FileInfo, error) {
	if len(path) > maxPath || strings.ContainsRune(path, 0) {
		return nil, nil, failf("Invalid path %.100q: a path has at most %d bytes and no NUL.", path, maxPath)
	}
	t := &target{spelled: env.absolute(path), root: env.Root}
	real, trail, err := follow(t.spelled)
	if err != nil {
		return nil, nil, fileError(path, err)
	}
	t.real, t.info = real, trail[len(trail)-1]
	// A path inside the root that crosses no link proves that the root is real.
	if _, inside := relative(env.Root, t.spelled); !inside || t.real != t.spelled {
		if t.root, _, err = follow(env.Root); err != nil {
			return nil, nil, fileError(env.Root, err)
		}
	}
	t.roots = []string{t.root, env.Root}
	t.resources = t.names()
	return t, trail, nil
}

// names returns what t's resources are.
func (t *target) names() []string {
	name, inside := relative(t.roots[1], t.spelled)
	if !inside {
		name, _ = relative(t.root, t.spelled)
	}
	realName, _ := relative(t.root, t.real)
	return slices.Compact([]string{name, realName})
}

// below returns what is at rel in the directory t, following no link. It has no info.
func (t *target) below(rel string) *target {
	inner := &target{spelled: filepath.Join(t.spelled, rel), real: filepath.Join(t.real, rel), root: t.root, roots: t.roots}
	inner.resources = inner.names()
	return inner
}

func (env *Env) absolute(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(env.Directory, path)
}

// dataDir returns nil if there is no data folder.
func (env *Env) dataDir() fs.FileInfo {
	info, _ := os.Stat(env.DataDir)
	return info
}

// follow is filepath.EvalSymlinks for an absolute path whose end may be missing,
// also behind a link. trail describes each element of real, after a nil for
// "/" itself; a missing element is nil too.
func follow(path string) (real string, trail []fs.FileInfo, err error) {
	real, trail = "/", append(make([]fs.FileInfo, 0, 8), nil)
	for links := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			real, trail = filepath.Dir(real), trail[:max(1, len(trail)-1)]
			continue
		}
		next := strings.TrimSuffix(real, "/") + "/" + name
		info, err := os.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", nil, err
		}
		if info == nil || info.Mode()&fs.ModeSymlink == 0 {
			real, trail = next, append(trail, info)
			continue
		}
		if links++; links > maxLinks {
			return "", nil, syscall.ELOOP
		}
		link, err := os.Readlink(next)
		if err != nil {
			return "", nil, err
		}
		if path = link + "/" + path; filepath.IsAbs(link) {
			real, trail = "/", trail[:1]
		}
	}
	if real == "/" {
		trail[0], err = os.Lstat(real)
	}
	return real, trail, err
}

// relative returns path relative to root if it is inside, and otherwise unchanged.
func relative(root, path string) (rel string, inside bool) {
	if path == root {
		return ".", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(root, "/")+"/")
}

// open opens t if it is a regular file or a directory.
func (t *target) open() (*os.File, fs.FileInfo, error) {
	if t.isSpecial() {
		return nil, nil, fileError(t.name(), errSpecial)
	}
	f, info, err := openListed(t.real)
	return f, info, fileError(t.name(), err)
}

var errSpecial = errors.New("it is a device, socket or pipe, not a regular file")

func (t *target) isSpecial() bool {
	return t.info != nil && !t.info.Mode().IsRegular() && !t.info.IsDir()
}

// openListed opens a real path at which the caller has just seen a regular file or a
// directory. It refuses a link or a special file that has taken its place since.
func openListed(path string) (*os.File, fs.FileInfo, error) {
	return safefile.Open(path, safefile.AllowDir|safefile.NoFollow|safefile.TypeChecked)
}

// fileError words err, if there is one, for the model.
func fileError(name string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return failf("File not found: %s", name)
	}
	if errors.Is(err, safefile.ErrNotRegular) {
		err = errSpecial
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // Without the name of a temporary file.
	}
	return failf("Cannot use %s: %w.", name, err)
}

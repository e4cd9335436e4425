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
	root    string      // the real path of the workspace
	roots   []string    // root, and the workspace as the session spells it
	// resources holds spelled and, if it differs, real, as rules see them.
	resources []string
	// previewed says that a change is approved only for the file that info describes.
	previewed bool
	// kept says that t is the session's kept output, which is read without an approval.
	kept bool
}

// name is what results and errors call t.
func (t *target) name() string { return t.resources[0] }

func (t *target) isDir() bool { return t.info != nil && t.info.IsDir() }

// locate resolves a path for a file tool, and refuses one that may not be read.
func (env *Env) locate(path string) (*target, error) {
	return env.locateWith(env.Sandbox.CheckRead, path)
}

// locateToWrite is locate for a file that is to be changed.
func (env *Env) locateToWrite(path string) (*target, error) {
	return env.locateWith(env.Sandbox.CheckWrite, path)
}

func (env *Env) locateWith(check safefile.Check, path string) (*target, error) {
	t, trail, err := env.resolve(path)
	if err != nil {
		return nil, err
	}
	if err := env.checkReach(check, path, t, trail); err != nil {
		return nil, err
	}
	return t, nil
}

// locateToRead is locate for a tool that only reads. It also allows the session's kept output,
// and in place of a missing path it returns the one that looks like it, if there is just one.
func (env *Env) locateToRead(path string) (*target, error) {
	t, trail, err := env.resolve(path)
	if err != nil {
		return nil, err
	}
	if err := env.checkKept(t, path); err != nil {
		return nil, err
	}
	if t.kept {
		return t, nil
	}
	if err := env.checkReach(env.Sandbox.CheckRead, path, t, trail); err != nil {
		return nil, err
	}
	return env.orTwin(t), nil
}

// searchPath returns the path of a search, or "" for the word that a model writes to give none.
func (env *Env) searchPath(path string) string {
	if slices.Contains([]string{"undefined", "null", "None"}, path) {
		if t, err := env.locate(path); err == nil && t.info == nil {
			return ""
		}
	}
	return path
}

// resolve resolves a path against the working directory. It also returns the trail from [follow].
func (env *Env) resolve(path string) (*target, []fs.FileInfo, error) {
	if len(path) > maxPath || strings.ContainsRune(path, 0) {
		return nil, nil, failf("Invalid path %.100q: a path has at most %d bytes and no NUL.", path, maxPath)
	}
	t := &target{spelled: env.absolute(path), root: env.Root}
	real, trail, err := follow(t.spelled)
	if err != nil {
		return nil, nil, fileError(path, err)
	}
	t.real = real
	t.info = trail[len(trail)-1]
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

// names returns the names under which permission rules see t: as spelled, and as resolved.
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
	inner := &target{
		spelled: filepath.Join(t.spelled, rel),
		real:    filepath.Join(t.real, rel),
		root:    t.root,
		roots:   t.roots,
		kept:    t.kept,
	}
	inner.resources = inner.names()
	return inner
}

func (env *Env) absolute(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		if home := env.home(); home != "" {
			return filepath.Join(home, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return env.realTemp(filepath.Clean(path))
	}
	return filepath.Join(env.Directory, path)
}

// follow is filepath.EvalSymlinks for an absolute path whose end may be missing,
// also behind a link. trail describes each element of real, after a nil for
// "/" itself; a missing element is nil too.
func follow(path string) (real string, trail []fs.FileInfo, err error) {
	real = "/"
	trail = append(make([]fs.FileInfo, 0, 8), nil)
	for links := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			real = filepath.Dir(real)
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		next := strings.TrimSuffix(real, "/") + "/" + name
		info, err := os.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", nil, err
		}
		if info == nil || info.Mode()&fs.ModeSymlink == 0 {
			real = next
			trail = append(trail, info)
			continue
		}
		links++
		if links > maxLinks {
			return "", nil, syscall.ELOOP
		}
		link, err := os.Readlink(next)
		if err != nil {
			return "", nil, err
		}
		path = link + "/" + path
		if filepath.IsAbs(link) {
			real = "/"
			trail = trail[:1]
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

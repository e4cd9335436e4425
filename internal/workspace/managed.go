package workspace

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

const (
	// ManagedPrefix begins the id of a managed workspace. Package ids makes the rest.
	ManagedPrefix = "wsp_"
	// ManagedFolder is the part of a data folder that has the checkouts, each under its id.
	ManagedFolder = "workspaces"

	managedIDLength = len(ManagedPrefix) + 26
)

// IsManagedID reports whether id has the form of a managed workspace's.
func IsManagedID(id string) bool {
	rest, ok := strings.CutPrefix(id, ManagedPrefix)
	return ok && len(id) == managedIDLength && !strings.ContainsFunc(rest, func(r rune) bool {
		return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}

// Unknown is the error for a managed workspace that does not exist, or is another user's.
func Unknown(id string) error {
	return fmt.Errorf("%w: %.100q was deleted, or never existed", session.ErrUnknownWorkspace, id)
}

// ManagedID returns the id of the managed workspace that holds an absolute path, whichever
// node's data folder the path leads through. It returns "" for any other path, and touches no file.
func ManagedID(path string) string {
	root, _ := splitManaged(path)
	return root[strings.LastIndexByte(root, '/')+1:]
}

// splitManaged splits a path into the root of its managed workspace and the way from there.
// Both are empty for any other path.
func splitManaged(path string) (root, subpath string) {
	const mark = "/" + ManagedFolder + "/"
	if !filepath.IsAbs(path) || !strings.Contains(path, ManagedPrefix) {
		return "", ""
	}
	path = filepath.Clean(path)
	for start := 0; ; {
		i := strings.Index(path[start:], mark)
		if i < 0 {
			return "", ""
		}
		start += i + len(mark)
		id, subpath, _ := strings.Cut(path[start:], "/")
		if IsManagedID(id) {
			return path[:start+len(id)], subpath
		}
		start-- // The final slash may begin the next mark.
	}
}

// ManagedLocation returns what [Resolve] finds for a directory in a managed workspace, and
// whether dir is in one. It touches no file, so it also answers for one that is off the disk.
func ManagedLocation(dir string) (Location, bool) {
	root, subpath := splitManaged(dir)
	if root == "" {
		return Location{}, false
	}
	return Location{
		Directory: filepath.Clean(dir),
		Root:      root,
		Project:   projectID(filepath.Base(root)),
		Subpath:   subpath,
		Git:       true,
	}, true
}

// Checkouts says where one node keeps its managed workspaces. Its methods touch no file.
//
// A workspace's location is its path on the node that made it, and never changes. Another
// node may have its data folder elsewhere, and so must map a location before it uses it.
type Checkouts struct {
	// DataDir is absolute and clean.
	DataDir string
}

// Root returns this node's path of the workspace with the given id.
func (c Checkouts) Root(id string) string { return filepath.Join(c.DataDir, ManagedFolder, id) }

// Local returns this node's path for a path in a managed workspace, and any other path unchanged.
func (c Checkouts) Local(path string) string {
	root, subpath := splitManaged(path)
	if root == "" {
		return path
	}
	return filepath.Join(c.Root(filepath.Base(root)), subpath)
}

// SameDirectory reports whether two clean paths are equal, or lead to the same folder of a
// managed workspace through different data folders.
func SameDirectory(a, b string) bool {
	return a == b || ManagedID(a) != "" && (Checkouts{}).Local(a) == (Checkouts{}).Local(b)
}

package workspace

import (
	"cmp"
	"context"
	"path/filepath"
)

// Handle gives a session access to its files.
type Handle struct {
	// Directory is where the session's files are on this node.
	Directory string
	Snapshots Snapshots
}

// Snapshots records the files under a workspace's root, and compares the records.
// Package snapshot implements it, and documents the methods.
type Snapshots interface {
	Hold(root string) (release func())
	Take(ctx context.Context, root string) (id string, err error)
	Changed(ctx context.Context, root, from, to string) ([]string, error)
	ChangedAmong(ctx context.Context, root, from, to string, files []string) ([]string, error)
	Renamed(ctx context.Context, root, from, to string) ([]string, error)
}

// Await returns once the directory is not known to be hung, or with ctx's error.
func (h Handle) Await(ctx context.Context) error { return Await(ctx, h.Directory) }

// FollowLinks returns the real path of dir, or dir itself if it cannot be read.
func FollowLinks(dir string) string {
	real, _ := Lookup(dir, func() (string, error) { return filepath.EvalSymlinks(dir) })
	return cmp.Or(real, dir)
}

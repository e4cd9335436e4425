package confine

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

const (
	// These parts of the data folder have each group's home, and its temporary folder.
	privateRoot = "sandbox"
	tempRoot    = "tmp"
	// directoryPrefix begins the name of a group that is no session's.
	directoryPrefix = "dir_"
	// ownerSeparator stands before the owner's id in such a name.
	ownerSeparator = "-"
	// maxUnused is how long such a group's folders are kept after its last program started.
	maxUnused  = 30 * 24 * time.Hour
	sweepPause = time.Hour

	// memberGitSettings take the place of the host's own. Whoever owns a checkout, git runs only in the sandbox.
	memberGitSettings = "[safe]\n\tdirectory = *\n"
	// gitSettings keep "git gc" away from other worktrees, whose git folders are read-only.
	gitSettings = "[gc]\n\treflogExpire = never\n\treflogExpireUnreachable = never\n\tworktreePruneExpire = never\n"
)

// directoryGroup names the group of the owner's programs that serve a directory.
func (r *Resolver) directoryGroup(directory string) string {
	if r.apart != "" {
		directory += "\x00" + r.apart
	}
	sum := sha256.Sum256([]byte(directory))
	group := fmt.Sprintf("%s%x", directoryPrefix, sum[:12])
	if r.owner != "" {
		group += ownerSeparator + r.owner
	}
	return group
}

func (r *Resolver) privateFolder(group string) string {
	return privateFolderIn(realPath(r.options.DataDir), group)
}

func privateFolderIn(data, group string) string {
	return filepath.Join(data, privateRoot, url.PathEscape(group))
}

func (r *Resolver) home(group string) string { return filepath.Join(r.privateFolder(group), "home") }

func (r *Resolver) tempFolder(group string) string {
	return tempFolderIn(realPath(r.options.DataDir), group)
}

// tempFolderIn gives a short name, since the whole path of a Unix socket in it must fit 107 bytes.
func tempFolderIn(data, group string) string {
	sum := sha256.Sum256([]byte(group))
	return filepath.Join(data, tempRoot, base32.HexEncoding.EncodeToString(sum[:])[:10])
}

// makePrivate makes a group's home and temporary folder, unless they exist.
func (r *Resolver) makePrivate(group, root string) error {
	// The home comes first and goes last, since a sweep finds a group by it.
	if err := r.makeHome(group, root); err != nil || r.Level() != policy.Workspace {
		return err
	}
	return os.MkdirAll(r.tempFolder(group), 0o700)
}

func (r *Resolver) makeHome(group, root string) error {
	folder := r.privateFolder(group)
	now := time.Now()
	if err := os.Chtimes(folder, now, now); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The home is filled under another name. Once a command can reach it, the host writes nothing there.
	if err := os.MkdirAll(filepath.Dir(folder), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(folder), directoryPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := r.fill(draft, group, root); err != nil {
		return err
	}
	if err := os.Rename(draft, folder); err != nil && !exists(folder) { // Another call may have been first.
		return err
	}
	return nil
}

// fill gives a new home what programs need of the user's own.
func (r *Resolver) fill(folder, group, root string) error {
	home := filepath.Join(folder, "home")
	settings, ignored := gitignore.UserConfig(root)
	if r.member != nil {
		settings = memberGitSettings
	}
	if r.member != nil || workspace.ManagedID(root) != "" {
		settings = managedGitSettings(r.home(group)) + settings
	}
	err := errors.Join(
		os.MkdirAll(filepath.Join(home, ".config", "git"), 0o700),
		os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(settings+gitSettings), 0o600),
		os.WriteFile(filepath.Join(home, ".config", "git", "ignore"), []byte(ignored), 0o600),
	)
	if err != nil {
		return err
	}
	cfg := r.options.Config
	rustup := existing(joinEach(cfg.Home, []string{".rustup"}))
	return linkInto(home, cfg.Home, sorted(slices.Concat(r.listedReads(), r.listedWrites(), rustup)))
}

// linkInto gives a new home a link to each of paths that is in the user's own. Programs look
// for ~/.npmrc or ~/.cache/go-build under HOME, and would not use what the sandbox grants.
func linkInto(home, own string, paths []string) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, path := range paths {
		if !filepath.IsAbs(own) || !policy.Covers(own, path) {
			continue
		}
		name, _ := filepath.Rel(own, path) // Both are absolute.
		// These fail where the home has the path already, also through an earlier link.
		_ = root.MkdirAll(filepath.Dir(name), 0o700)
		_ = root.Symlink(realPath(path), name)
	}
	return nil
}

// PrivateFolders returns the homes and temporary folders of some groups, and of the owner's
// programs in some directories. They need not exist.
func (r *Resolver) PrivateFolders(groups, directories []string) (folders []string) {
	data := realPath(r.options.DataDir)
	add := func(group string) { folders = append(folders, privateFolderIn(data, group), tempFolderIn(data, group)) }
	for _, group := range groups {
		add(group)
	}
	for _, directory := range directories {
		add(r.directoryGroup(directory))
	}
	return folders
}

// Forget removes a group's home and temporary folder.
func (r *Resolver) Forget(group string) {
	r.mu.Lock()
	maps.DeleteFunc(r.cache, func(key cacheKey, _ cached) bool { return key.group == group })
	r.mu.Unlock()
	if safefile.RemoveAll(r.tempFolder(group)) == nil {
		_ = safefile.RemoveAll(r.privateFolder(group)) // A sweep tries again.
	}
}

// EraseUser removes the folders of a user's programs that have served directories on this node.
func (r *Resolver) EraseUser(user string) {
	for group := range r.groups() {
		_, owner, found := strings.Cut(group, ownerSeparator)
		if found && owner == user && strings.HasPrefix(group, directoryPrefix) {
			r.Forget(group)
		}
	}
}

// groups returns the groups that have a private folder.
func (r *Resolver) groups() map[string]fs.DirEntry {
	groups := map[string]fs.DirEntry{}
	entries, _ := os.ReadDir(filepath.Join(r.options.DataDir, privateRoot)) // Other levels have none.
	for _, entry := range entries {
		if group, err := url.PathUnescape(entry.Name()); err == nil {
			groups[group] = entry
		}
	}
	return groups
}

// Run removes the folders of the sessions that another node has deleted, and those of
// directories and checkouts that are no longer used, until ctx ends.
func (r *Resolver) Run(ctx context.Context) {
	tick := time.NewTicker(sweepPause)
	defer tick.Stop()
	for ctx.Err() == nil {
		r.sweep()
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

func (r *Resolver) sweep() {
	for group, entry := range r.groups() {
		if r.abandoned(group, entry) {
			r.Forget(group)
		}
	}
}

func (r *Resolver) abandoned(group string, folder fs.DirEntry) bool {
	if workspace.IsManagedID(group) {
		return !exists(r.checkout(group))
	}
	if !strings.HasPrefix(group, directoryPrefix) {
		return r.options.Deleted(group)
	}
	info, err := folder.Info()
	return err == nil && time.Since(info.ModTime()) > maxUnused
}

// PrivateHomes returns a pattern for the homes of all groups, or "" at a level that has none.
func (r *Resolver) PrivateHomes() string {
	if r.Level() != policy.Workspace {
		return ""
	}
	return filepath.Join(realPath(r.options.DataDir), privateRoot, "*", "home")
}

// Apart returns a view whose programs share no box and no private folder with the directory's
// others, but for those set apart under the same name. An empty name sets nothing apart.
func (r *Resolver) Apart(name string) *Resolver {
	view := *r
	view.apart = name
	return &view
}

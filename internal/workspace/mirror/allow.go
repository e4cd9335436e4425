package mirror

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// anyRepository is the entry that allows all.
const anyRepository = "*"

var errNoneListed = fmt.Errorf(`%w: members can clone only what "workspaces.repositories" lists, and it lists nothing; `+
	`an admin must add the repository there, in the host's config`, session.ErrForbidden)

// CheckAllowed refuses an entry for [Config.Allowed] that can match nothing.
// Its error is worded to follow the entry's name.
func CheckAllowed(entry string) error {
	a, err := parseAddress(entry)
	switch {
	case entry == anyRepository:
		return nil
	case err != nil:
		return err
	case a.login != nil:
		return errors.New("cannot have credentials: give them to a credential helper of git's")
	case !doublestar.ValidatePattern(a.path):
		return errors.New("is not a valid pattern")
	}
	return nil
}

// permit returns the address that git is to use, if the host may use it. For a folder that is
// its real path, which is what has been checked.
func (s *Store) permit(a address, access Access) (string, error) {
	if strings.Contains(a.host, "*") {
		return "", fmt.Errorf("%w: the repository %w", session.ErrInvalid, errForm)
	}
	if access.Member && len(s.config.Allowed) == 0 {
		return "", errNoneListed
	}
	refusal := fmt.Errorf("%w: the repository %.200s is not among workspaces.repositories", session.ErrForbidden, a.text)
	if !a.local() {
		if !s.allows(a) {
			return "", refusal
		}
		return a.text, nil
	}
	folder, err := workspace.Lookup(a.path, func() (string, error) { return filepath.EvalSymlinks(a.path) })
	if err != nil {
		// The list comes first, so that the answer tells nothing of paths outside it.
		if !s.allows(address{scheme: "file", path: filepath.Clean(a.path)}) {
			return "", refusal
		}
		return "", fmt.Errorf("%w: the repository %.200s cannot be found on the host: %w", session.ErrInvalid, a.text, err)
	}
	gitDir := gitDirOf(folder)
	for _, place := range []string{folder, gitDir} {
		switch {
		case place == "":
			return "", fmt.Errorf("%w: %.200s is not the root of a git repository", session.ErrInvalid, a.text)
		case !s.allows(address{scheme: "file", path: place}):
			return "", refusal
		case isWithin(place, s.config.Data):
			return "", fmt.Errorf("%w: the repository %.200s is in the host's data folder", session.ErrInvalid, a.text)
		case access.Member && s.config.Shared(place):
			return "", sharedError(a.text)
		}
	}
	return folder, nil
}

// sharedError refuses a folder whose links and hooks the host's git would follow and run outside any sandbox.
func sharedError(repository string) error {
	return fmt.Errorf("%w: the repository %.200s is in a directory that members can change, so the host's git does not use it; "+
		"work in the directory itself, or have an admin keep the repository elsewhere", session.ErrForbidden, repository)
}

// gitDirOf returns the real folder that has a repository's objects and refs, or "" if there is none.
func gitDirOf(folder string) string {
	_, dir := workspace.GitDirs(folder)
	if dir == "" {
		dir = folder
	}
	if _, err := os.Stat(filepath.Join(dir, "HEAD")); err != nil {
		return ""
	}
	objects, err := filepath.EvalSymlinks(filepath.Join(dir, "objects"))
	if err != nil {
		return ""
	}
	return filepath.Dir(objects)
}

// isWithin compares files rather than names, which a file system may spell in any case.
func isWithin(name, folder string) bool {
	wanted, err := os.Stat(folder)
	if err != nil {
		return false
	}
	for ; ; name = filepath.Dir(name) {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, wanted) {
			return true
		}
		if name == filepath.Dir(name) {
			return false
		}
	}
}

func (s *Store) allows(a address) bool {
	return s.config.Allowed == nil || slices.ContainsFunc(s.config.Allowed, a.matches)
}

// matches reports whether an entry names the address, or a folder or a group above it.
func (a address) matches(entry string) bool {
	if entry == anyRepository {
		return true
	}
	e, err := parseAddress(entry)
	if err != nil || e.scheme != a.scheme || e.user != "" && e.user != a.user {
		return false
	}
	if sameHost, _ := path.Match(e.host, a.host); !sameHost && e.host != a.host {
		return false
	}
	pattern := e.name()
	if e.local() {
		fixed, rest := doublestar.SplitPattern(filepath.Clean(e.path) + "/")
		pattern = strings.TrimSuffix(filepath.Join(workspace.FollowLinks(fixed), rest), "/")
	}
	// "/org/*.git" and "/org/*" both match "/org/app", with or without its ending.
	return doublestar.MatchUnvalidated(pattern+"/**", a.name()) || doublestar.MatchUnvalidated(pattern+"/**", a.path)
}

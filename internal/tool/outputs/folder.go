package outputs

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/secret"
)

// Folder is one session's part of a store.
type Folder struct {
	store   *Store
	session string
	origins []string
	secrets *secret.List
}

// Folder returns the folder of the session with the given valid id. origins are the sessions
// whose words it has copied, which may name their families' files.
func (s *Store) Folder(session string, origins ...string) Folder {
	return Folder{store: s, session: session, origins: origins, secrets: s.options.Secrets}
}

// Redacting returns f for a session whose user has secrets of their own.
func (f Folder) Redacting(secrets *secret.List) Folder {
	f.secrets = secrets
	return f
}

// Inherits reports whether the session may read the files of another that it is told of. It may
// within its family and those of its origins, since tasks and answers pass paths up and down.
func (f Folder) Inherits(session string) bool {
	family := f.store.familyOf(session)
	isRelated := func(other string) bool { return f.store.familyOf(other) == family }
	return isRelated(f.session) || slices.ContainsFunc(f.origins, isRelated)
}

// familyOf returns the session's topmost ancestor, or else the session.
func (s *Store) familyOf(session string) string {
	if ancestors := s.options.Ancestors(session); len(ancestors) > 0 {
		return ancestors[len(ancestors)-1]
	}
	return session
}

// Path returns where the folder is. It need not exist.
func (f Folder) Path() string { return filepath.Join(f.store.root, f.session) }

// LogPath returns where the output of the session's job with the given marker is.
func (s *Store) LogPath(session, marker string) string {
	return filepath.Join(s.Folder(session).Path(), logName(marker))
}

func logName(marker string) string { return marker + ".log" }

// MayName reports whether path has the form of a session's folder or of a file in one, on any host.
func MayName(path string) bool {
	isFolder := func(path string) bool {
		return filepath.Base(filepath.Dir(path)) == rootName && strings.HasPrefix(filepath.Base(path), "ses")
	}
	return isFolder(path) || isFolder(filepath.Dir(path))
}

// Redact takes the secrets out of a text, as the folder does with all that it keeps.
func (f Folder) Redact(text string) string { return f.secrets.Redact(text) }

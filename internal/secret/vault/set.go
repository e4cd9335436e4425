package vault

import (
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/secret"
)

// A Set is one user's secrets at one moment. It never changes.
type Set struct {
	entries []Entry
	// values are by the entry's id. One that is locked has none.
	values map[string]string
}

// Entries describes the secrets, in the order in which they were first stored.
func (s *Set) Entries() []Entry { return slices.Clone(s.entries) }

func (s *Set) equal(other *Set) bool {
	return slices.Equal(s.entries, other.entries) && maps.Equal(s.values, other.values)
}

func (s *Set) hasLocked() bool { return len(s.values) < len(s.entries) }

func (s *Set) value(e Entry) (string, error) {
	if e.Locked {
		return "", e.lockedError()
	}
	return s.values[e.ID], nil
}

func (s *Set) find(kind Kind, name string) (value string, err error) {
	i := slices.IndexFunc(s.entries, func(e Entry) bool { return e.Kind == kind && e.Name == name && e.Active })
	if i < 0 {
		return "", nil
	}
	return s.value(s.entries[i])
}

// Key returns the user's key for a provider, or "" if there is none. It may fail with [ErrLocked].
func (s *Set) Key(provider string) (string, error) { return s.find(Key, provider) }

// Author returns the user's git author, if there is one. It may fail with [ErrLocked].
func (s *Set) Author() (p Person, found bool, err error) {
	value, err := s.find(Author, "")
	if value == "" {
		return Person{}, false, err
	}
	p, err = parseAuthor(value)
	return p, err == nil, err
}

// Login returns the user's credential for a repository's http or https URL, if there is one. That
// with the longest prefix wins. It may fail with [ErrLocked].
func (s *Set) Login(repository string) (l Login, found bool, err error) {
	cleaned, malformed := cleanPrefix(repository)
	if malformed != nil || !strings.Contains(repository, "://") {
		return Login{}, false, nil //nolint:nilerr // A path or an SSH address has no credential.
	}
	var best Entry
	length := func(e Entry) int { return len(strings.TrimPrefix(e.Name, "http://")) }
	for _, e := range s.entries {
		if e.Kind == Git && covers(e.Name, cleaned) && length(e) > length(best) {
			best = e
		}
	}
	if best.Name == "" {
		return Login{}, false, nil
	}
	value, err := s.value(best)
	if err != nil {
		return Login{}, false, err
	}
	return parseLogin(value), true, nil
}

// own returns what the user's list needs.
func (s *Set) own() (own secret.Own) {
	for _, e := range s.entries {
		value := s.values[e.ID]
		switch {
		case e.Locked && e.Kind == Variable:
			own.Withheld = append(own.Withheld, e.Name) // The host's own must not stand in for it.
		case e.Locked:
		case e.Kind == Variable:
			own.Variables = append(own.Variables, e.Name+"="+value)
			own.Values = append(own.Values, secret.Telltales(value, secret.IsCredential(e.Name))...)
		case e.Kind == Key:
			own.Values = append(own.Values, secret.Telltales(value, true)...)
		case e.Kind == Git:
			own.Values = append(own.Values, parseLogin(value).telltales()...)
		}
	}
	return own
}

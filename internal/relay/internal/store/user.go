package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/identity/token"
)

// A User is an account at the relay.
type User struct {
	Name string `json:"name"`
	// Orgs are UUIDs in lower case. The first is the user's account.
	Orgs []string `json:"orgs"`
}

// A Token is the stored record of a secret that authenticates a user. It does not hold the
// secret.
type Token struct {
	token.Info
	User string `json:"user"`
}

// Issue creates a token for a user, and creates the user if needed. The label may be empty, and expires zero.
func (s *Store) Issue(user, label string, expires time.Time) (t Token, secret string, err error) {
	if err := token.CheckName(user); err != nil {
		return Token{}, "", err
	}
	info, secret, err := token.New(label, expires)
	if err != nil {
		return Token{}, "", err
	}
	s.users.Lock()
	defer s.users.Unlock()
	u, err := s.User(user)
	if err != nil {
		return Token{}, "", err
	}
	t = Token{Info: info, User: user}
	return t, secret, s.write(map[string]any{"user/" + user: u, "token/" + token.Hash(secret): t})
}

// Authenticate looks up a token by its secret, and reports whether there is one. It may have expired.
func (s *Store) Authenticate(secret string) (Token, bool, error) {
	return get[Token](s, "token/"+token.Hash(secret))
}

// Valid reports whether a token has neither been revoked nor expired.
func (s *Store) Valid(t Token) (bool, error) {
	tokens, err := scan[Token](s, "token/"+t.ID)
	return len(tokens) > 0 && !t.Expired(time.Now()), err
}

// Revoke erases a token, given its id or its secret.
func (s *Store) Revoke(id string) (Token, error) {
	id = token.ID(id)
	s.users.Lock()
	defer s.users.Unlock()
	tokens, err := scan[Token](s, "token/"+id)
	if err != nil {
		return Token{}, err
	}
	for key, t := range tokens {
		if t.ID == id {
			return t, s.write(map[string]any{key: nil})
		}
	}
	return Token{}, fmt.Errorf("no token has the id %.20q", id)
}

// User returns a user. An unknown name is no error: it gives a user with no organizations.
func (s *Store) User(user string) (User, error) {
	u, found, err := get[User](s, "user/"+user)
	if !found {
		u = User{Name: user, Orgs: []string{}}
	}
	return u, err
}

// SetOrgs replaces the organizations of a user who has been issued a token.
func (s *Store) SetOrgs(user string, orgs []string) error {
	u := User{Name: user, Orgs: []string{}}
	for _, org := range orgs {
		id, err := uuid.Parse(org)
		if err != nil {
			return fmt.Errorf("%.70q is not a UUID, as an organization's id must be", org)
		}
		if !slices.Contains(u.Orgs, id.String()) {
			u.Orgs = append(u.Orgs, id.String())
		}
	}
	s.users.Lock()
	defer s.users.Unlock()
	_, found, err := get[User](s, "user/"+user)
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("there is no user %.70q: issue a token first", user)
	}
	return s.write(map[string]any{"user/" + user: u})
}

// List returns all users by name, and all tokens, oldest first.
func (s *Store) List() ([]User, []Token, error) {
	s.users.Lock()
	defer s.users.Unlock()
	users, err := scan[User](s, "user/")
	if err != nil {
		return nil, nil, err
	}
	tokens, err := scan[Token](s, "token/")
	if err != nil {
		return nil, nil, err
	}
	byName := func(a, b User) int { return cmp.Compare(a.Name, b.Name) }
	byAge := func(a, b Token) int { return a.Issued.Compare(b.Issued) }
	return slices.SortedFunc(maps.Values(users), byName), slices.SortedFunc(maps.Values(tokens), byAge), nil
}

package store

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	// tokenPrefix lets people and secret scanners know a token when they see one.
	tokenPrefix = "trp_"
	// idLength is how many hex digits of a token's hash make up its id.
	idLength = 12
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// A User is an account at the relay.
type User struct {
	Name string `json:"name"`
	// Orgs are UUIDs in lower case. The first is the user's account.
	Orgs []string `json:"orgs"`
}

// A Token is the stored record of a secret that authenticates a user. It does not hold the
// secret.
type Token struct {
	// ID names the token in lists and logs.
	ID     string    `json:"id"`
	User   string    `json:"user"`
	Label  string    `json:"label,omitzero"`
	Issued time.Time `json:"issued"`
}

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func checkName(what, s string) error {
	if !validName.MatchString(s) {
		return fmt.Errorf(`%.70q is not a %s: use up to 64 letters, digits and "._@-", with a letter or digit first`,
			s, what)
	}
	return nil
}

// Issue creates a token for a user, and creates the user if needed. The label may be empty.
func (s *Store) Issue(user, label string) (t Token, secret string, err error) {
	if err := checkName("user's name", user); err != nil {
		return Token{}, "", err
	}
	if label != "" {
		if err := checkName("label", label); err != nil {
			return Token{}, "", err
		}
	}
	s.users.Lock()
	defer s.users.Unlock()
	u, err := s.User(user)
	if err != nil {
		return Token{}, "", err
	}
	secret = tokenPrefix + rand.Text()
	t = Token{ID: hash(secret)[:idLength], User: user, Label: label, Issued: time.Now().UTC()}
	return t, secret, s.write(map[string]any{"user/" + user: u, "token/" + hash(secret): t})
}

// Authenticate looks up a token by its secret, and reports whether there is one.
func (s *Store) Authenticate(secret string) (Token, bool, error) {
	return get[Token](s, "token/"+hash(secret))
}

// Valid reports whether a token has not been revoked.
func (s *Store) Valid(t Token) (bool, error) {
	tokens, err := scan[Token](s, "token/"+t.ID)
	return len(tokens) > 0, err
}

// Revoke erases a token, given its id or its secret.
func (s *Store) Revoke(id string) (Token, error) {
	if strings.HasPrefix(id, tokenPrefix) {
		id = hash(id)[:idLength]
	}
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
	return Token{}, fmt.Errorf("no token has the id %.*q", idLength, id)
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

package vault

import (
	"cmp"
	"encoding/base64"
	"net"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/secret"
)

// tokenUser is the user name for a token that was stored without one.
const tokenUser = "x-access-token"

// A Login is a git credential for HTTP.
type Login struct{ Username, Password string }

func parseLogin(value string) Login {
	username, password, _ := strings.Cut(value, "\n")
	return Login{Username: cmp.Or(username, tokenUser), Password: password}
}

// telltales returns the forms in which git might print the password.
func (l Login) telltales() []string {
	values := secret.Telltales(l.Password, true)
	values = append(values, secret.Telltales(url.User(l.Password).String(), true)...)
	return append(values, base64.StdEncoding.EncodeToString([]byte(l.Username+":"+l.Password)))
}

// A Person is the author of commits.
type Person struct{ Name, Email string }

// Author returns whom a user's commits name: the author that they have stored, or else the user.
// For the holder of the host's password that is nobody, and git goes by the config of the host's user.
func (s *Store) Author(owner string) Person {
	if set, err := s.Of(owner); err == nil {
		if stored, found, _ := set.Author(); found { // One that is locked is listed as such.
			return stored
		}
	}
	if owner == "" {
		return Person{}
	}
	name, _, _ := strings.Cut(owner, "~")
	email := name
	if !strings.Contains(name, "@") {
		email += "@localhost"
	}
	return Person{Name: name, Email: email}
}

// variables make p the author of commits, whomever a repository's config names.
func (p Person) variables() []string {
	if p.Name == "" {
		return nil
	}
	return []string{"GIT_AUTHOR_NAME=" + p.Name, "GIT_AUTHOR_EMAIL=" + p.Email, "GIT_COMMITTER_NAME=" + p.Name, "GIT_COMMITTER_EMAIL=" + p.Email}
}

func parseAuthor(value string) (Person, error) {
	name, rest, _ := strings.Cut(value, "<")
	email, closed := strings.CutSuffix(rest, ">")
	p := Person{Name: strings.TrimSpace(name), Email: strings.TrimSpace(email)}
	if !closed || !isLine(value) || p.Name == "" || !strings.Contains(p.Email, "@") || strings.ContainsAny(p.Name+p.Email, "<>") {
		return Person{}, invalid("an author is written as in: Ada Lovelace <ada@example.com>")
	}
	return p, nil
}

// cleanPrefix returns the one spelling of a host, or of the beginning of repositories' URLs. It
// has a scheme only if that is http, since a credential goes unencrypted only where it was told to.
func cleanPrefix(text string) (string, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#*") {
		return "", invalid("a git credential is for a host, such as github.com, or for the beginning of an http or https URL, " +
			"such as https://github.com/acme. Keys for SSH cannot be stored")
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), ".git")
	if u.Scheme == "http" {
		return "http://" + strings.TrimSuffix(strings.ToLower(u.Host), ":80") + path, nil
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), ":443") + path, nil
}

// covers reports whether a credential's prefix stands for a repository, both as cleanPrefix spells them.
func covers(prefix, repository string) bool {
	if isLocal(repository) {
		// Nobody can listen in on this machine, so there the scheme need not be spelled out.
		prefix = strings.TrimPrefix(prefix, "http://")
		repository = strings.TrimPrefix(repository, "http://")
	}
	// Servers ignore the case of an owner's name.
	return strings.HasPrefix(strings.ToLower(repository)+"/", strings.ToLower(prefix)+"/")
}

func isLocal(repository string) bool {
	u, err := url.Parse(repository)
	return err == nil && u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

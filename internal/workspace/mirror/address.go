package mirror

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

const (
	maxAddress = 8192
	maxRefName = 250
)

// A Repository is an origin that [Store.Admit] has accepted. It is safe to store.
type Repository struct {
	// URL is the address or the path, without credentials.
	URL string `json:"url"`
	// Sealed holds the credentials that the address had. Equal credentials are sealed differently.
	Sealed string `json:"sealed,omitempty"`
	// User is the owner on whose behalf it is fetched and pushed.
	User string `json:"user,omitempty"`
}

// Key names the repository's mirror. The spellings of one address have the same. Each user
// has their own, since a clone can read all of a mirror, and others may have fetched more.
func (r Repository) Key() string {
	a, _ := parseAddress(r.URL) // Admit has checked it.
	sum := sha256.Sum256([]byte(a.user + "@" + a.site() + a.name()))
	key := hex.EncodeToString(sum[:16])
	if r.User != "" {
		key += userSeparator + r.User
	}
	return key
}

// Path returns the folder of a repository on this machine, and else "".
func (r Repository) Path() string {
	if a, err := parseAddress(r.URL); err == nil && a.local() {
		return a.path
	}
	return ""
}

// Admit checks an address for a user, and takes its credentials out. It does not reach the origin.
func (s *Store) Admit(user, text string) (Repository, error) {
	a, err := parseAddress(text)
	if err != nil {
		return Repository{}, fmt.Errorf("%w: the repository %w", session.ErrInvalid, err)
	}
	access, err := s.config.Access(user)
	if err != nil {
		return Repository{}, err
	}
	if _, err := s.permit(a, access); err != nil {
		return Repository{}, err
	}
	repo := Repository{URL: a.text, User: user}
	if a.login == nil {
		return repo, nil
	}
	s.learn(user, a.login)
	repo.Sealed, err = s.config.Sealer.Seal(a.login.String(), a.site())
	return repo, err
}

// An address is a repository's URL or path, taken apart.
type address struct {
	// text is what git is given.
	text   string
	scheme string
	// host is in lower case, and has a port unless that is the scheme's own.
	host string
	// user is the account at an SSH server, which is no secret.
	user string
	// path is decoded. It begins with a slash.
	path  string
	login *url.Userinfo
}

var (
	defaultPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}
	// scpLike is git's short form of an SSH address.
	scpLike = lazyRegexp(`^(?:([^@/:]+)@)?([^@/:\[\]]+|\[[0-9a-fA-F:]+\]):([^:/@-][^@]*|/[^/@][^@]*)$`)
	// isHostName and isUserName leave out all that ssh or a shell could take for something else.
	isHostName = matcher(`^([\w*][\w.*-]*|\[[0-9a-f:.]+\])(:\d+)?$`)
	isUserName = matcher(`^(\w[\w.+@-]*)?$`)
	// isAmbiguous matches a decoded path in which some server would find a way up.
	isAmbiguous = matcher(`(?i)/\.\.?(/|$)|[\\;]|%(2e|2f|5c|25)`)
	// hasStrayAt matches what remains of credentials that have a slash in them.
	hasStrayAt = matcher(`[^/]@`)

	// These do not repeat the address, since credentials cannot be found in one that is malformed.
	errForm    = errors.New("must be an absolute path, or an https, http, ssh, git or file URL, or user@host:path")
	errEscapes = errors.New(`is not a plain URL: it can have no query, and "/", "?", "#" and "%" in its credentials must be percent-encoded`)
)

func parseAddress(text string) (a address, err error) {
	text = strings.TrimSpace(text)
	short := scpLike().FindStringSubmatch(text)
	switch {
	case len(text) > maxAddress || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return address{}, errForm
	case filepath.IsAbs(text):
		a = address{text: text, scheme: "file", path: text}
	case strings.Contains(text, "://"):
		a, err = parseURL(text)
	case short != nil:
		a = address{text: text, scheme: "ssh", user: short[1], host: strings.ToLower(short[2]), path: "/" + strings.TrimPrefix(short[3], "/")}
	default:
		return address{}, errForm
	}
	switch {
	case err != nil:
		return address{}, err
	case a.local():
		return a, nil
	case !isHostName(a.host) || !isUserName(a.user):
		return address{}, errForm
	case isAmbiguous(a.path):
		// Servers differ in where such a path leads, so no list could judge it.
		return address{}, errors.New(`has "..", a backslash, a semicolon or a double escape in its path`)
	}
	return a, nil
}

func parseURL(text string) (address, error) {
	u, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, "?#") {
		return address{}, errEscapes
	}
	a := address{scheme: u.Scheme, path: cmp.Or(u.Path, "/")}
	a.host = strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
	password, hasPassword := u.User.Password()
	switch {
	case strings.ContainsFunc(u.Path+u.User.Username()+password, unicode.IsControl):
		return address{}, errForm
	case u.Scheme == "file" && u.User == nil && (u.Host == "" || u.Host == "localhost"):
		a.host = ""
	case hasStrayAt(u.EscapedPath()):
		return address{}, errEscapes
	case u.Scheme == "http" || u.Scheme == "https":
		if u.User.Username()+password != "" {
			a.login = u.User
		}
		u.User = nil
	case u.Scheme == "ssh" && !hasPassword:
		a.user = u.User.Username()
	case u.Scheme == "git" && u.User == nil:
	case u.User != nil:
		return address{}, errors.New("can have a password only in an https or http URL")
	default:
		return address{}, errForm
	}
	a.text = u.String()
	return a, nil
}

func (a address) local() bool { return a.scheme == "file" }

// site is the server, to which alone the address's credentials are given.
func (a address) site() string { return a.scheme + "://" + a.host }

// name is the path without the endings that servers ignore.
func (a address) name() string {
	name := strings.TrimRight(a.path, "/")
	if a.local() {
		return name
	}
	return strings.TrimSuffix(name, ".git")
}

// isBadRefName matches what git-check-ref-format refuses, and what git would take for an option.
var isBadRefName = matcher(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-+/]|[/.]$|(^|/)\.|\.lock(/|$)|^@?$`)

// CheckRef refuses what cannot name a branch, a tag or a commit. The empty ref is the default branch.
func CheckRef(ref string) error {
	if ref != "" && !isRefName(ref) {
		return fmt.Errorf("%w: the ref %.100q is not the name of a branch, a tag or a commit", session.ErrInvalid, ref)
	}
	return nil
}

// CheckBranch refuses what cannot be pushed to. The name may begin with "refs/heads/".
func CheckBranch(branch string) error {
	name := strings.TrimPrefix(branch, heads)
	if !isRefName(name) || name == "HEAD" || strings.HasPrefix(name, "refs/") {
		return fmt.Errorf("%w: %.100q is not a name that a branch can have", session.ErrInvalid, branch)
	}
	return nil
}

func isRefName(name string) bool {
	return len(name) <= maxRefName && utf8.ValidString(name) && !isBadRefName(name)
}

package vault

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

const (
	// MaxValueBytes bounds one value.
	MaxValueBytes = 16 << 10
	// maxEntries and maxSealedBytes bound all that one user stores.
	maxEntries     = 128
	maxSealedBytes = 176 << 10
	// maxNameBytes bounds a name, a label and an id.
	maxNameBytes = 256
)

// ErrLocked is a secret that was sealed with a key that this host does not have.
var ErrLocked = errors.New("was sealed with a key that this host does not have")

// Kind is a kind of secret. Its values are stored.
type Kind string

// The kinds of secret.
const (
	// Key is a key for the provider that it is named after. Of several, one is active.
	Key Kind = "key"
	// Git is a [Login] for the repositories at a host, or under a URL.
	Git Kind = "git"
	// Author is the author of commits, as in "Ada Lovelace <ada@example.com>". It has no name.
	Author Kind = "author"
	// Variable is a variable for commands.
	Variable Kind = "variable"
)

// CleanName returns a name as it is stored for secrets of the kind.
func (k Kind) CleanName(name string) string {
	if cleaned, err := cleanPrefix(name); k == Git && err == nil {
		return cleaned
	}
	return name
}

// An Entry describes a secret, without its value.
type Entry struct {
	ID    string `json:"id"`
	Kind  Kind   `json:"kind"`
	Name  string `json:"name"`
	Label string `json:"label,omitempty"`
	// Active is false for a key whose provider is called with another.
	Active  bool           `json:"active"`
	Updated session.Millis `json:"updated"`
	// Locked says that the value does not open, and must be entered again.
	Locked bool `json:"locked,omitempty"`
}

// String names the secret for people.
func (e Entry) String() string {
	switch e.Kind {
	case Key:
		return "key for " + e.Name
	case Git:
		return "git credential for " + e.Name
	case Author:
		return "git author"
	}
	return "variable " + e.Name
}

// Command returns the command that stores the secret.
func (e Entry) Command() string {
	return strings.TrimSpace(fmt.Sprintf("troupe secret set %s %s", e.Kind, e.Name))
}

func (e Entry) lockedError() error {
	return fmt.Errorf("your %s %w; enter it again with `%s`", e, ErrLocked, e.Command())
}

// purpose binds a sealed value to its place.
func (e Entry) purpose(owner string) string {
	return strings.Join([]string{"user secret", identity.UserOf(owner), string(e.Kind), e.Name}, "\x00")
}

// A Draft is a secret to store.
type Draft struct {
	Kind        Kind
	Name, Value string
	// Username goes with the Value of a git credential. Most servers take any with a token.
	Username string
	// ID and Label are optional.
	ID, Label string
	// Another adds a key beside those of its provider, in place of replacing the active one.
	// It becomes the active one, unless Spare is set and there is one.
	Another, Spare bool
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", session.ErrInvalid, fmt.Sprintf(format, args...))
}

// clean checks n, and returns it as it is stored. Its errors quote nothing, since a value may
// have been given in the place of a name.
func (n Draft) clean() (Draft, error) {
	// Editors and shells add these to what they save.
	n.Value = strings.ReplaceAll(strings.TrimPrefix(n.Value, "\uFEFF"), "\r\n", "\n")
	n.Value = strings.TrimRight(n.Value, "\r\n")
	if n.Kind != Variable {
		n.Value = strings.TrimSpace(n.Value)
	}
	n.Label = strings.TrimSpace(n.Label)
	switch {
	case !isLine(n.Name) || !isLine(n.Label) || !isLine(n.ID) || !isLine(n.Username):
		return Draft{}, errLine
	case n.Value == "":
		return Draft{}, invalid("the value is empty")
	case len(n.Value) > MaxValueBytes:
		return Draft{}, invalid("a value has at most %d KiB", MaxValueBytes>>10)
	case !utf8.ValidString(n.Value) || strings.ContainsRune(n.Value, 0):
		return Draft{}, invalid("a value must be UTF-8 text without NUL; encode other bytes, as with base64")
	case n.Kind != Variable && strings.ContainsFunc(n.Value, unicode.IsControl):
		return Draft{}, invalid("the value has a line break or a control character in it; give only the one line")
	case n.Username != "" && n.Kind != Git:
		return Draft{}, invalid("only a git credential has a user name")
	}
	var err error
	switch n.Kind {
	case Key:
		err = checkKey(n)
	case Git:
		n.Name, err = cleanPrefix(n.Name)
		n.Value = n.Username + "\n" + n.Value
	case Author:
		n.Name = ""
		_, err = parseAuthor(n.Value)
	case Variable:
		err = checkVariable(n.Name)
	default:
		err = invalid("a secret's kind is %s, %s, %s or %s", Key, Git, Author, Variable)
	}
	return n, err
}

var errLine = invalid("a name, a label and an id are each one line of at most %d bytes", maxNameBytes)

func isLine(s string) bool {
	return len(s) <= maxNameBytes && utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func checkKey(n Draft) error {
	if n.Name == "" || strings.ContainsAny(n.Name, "/# ") {
		return invalid("a key needs the id of its provider, such as anthropic")
	}
	if strings.ContainsFunc(n.Value, func(r rune) bool { return r > unicode.MaxASCII }) {
		return invalid("the key has a character that is not ASCII; copy it again")
	}
	return nil
}

var variableName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })

// reserved has the variables that a user cannot set. A name that ends in * stands for all that begin so.
var reserved = []struct{ names, why string }{
	{"TROUPE_* PWD OLDPWD HOME TMPDIR TMP TEMP XDG_* HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY", "the host sets it for each command"},
	{
		"PATH LD_* DYLD_* GCONV_PATH GLIBC_TUNABLES ENV BASH_* BASHOPTS SHELLOPTS SHELL ZDOTDIR IFS PS4 CDPATH",
		"it would change what the host's shell runs",
	},
	{
		"GIT_CONFIG* GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_EXEC_PATH",
		"it would take git away from the workspace, or from the host's settings",
	},
}

func checkVariable(name string) error {
	if !variableName().MatchString(name) {
		return invalid("a variable's name has only letters, digits and _, and does not begin with a digit")
	}
	upper := strings.ToUpper(name)
	matches := func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return upper == pattern || (isPrefix && strings.HasPrefix(upper, prefix))
	}
	for _, group := range reserved {
		if slices.ContainsFunc(strings.Fields(group.names), matches) {
			return invalid("%s cannot be set, since %s", name, group.why)
		}
	}
	return nil
}

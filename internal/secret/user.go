package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// minLine is the least length of a secret's line that is redacted by itself.
const minLine = 20

// Own is what a user has stored, as far as their commands and their output are concerned.
type Own struct {
	// Values are redacted, however short. [Telltales] chooses them.
	Values []string
	// Variables are for the user's commands, as NAME=value.
	Variables []string
	// Withheld names the host's variables that the user's commands do not inherit.
	Withheld []string
}

// ForUser returns the list for one user's work, which also redacts all that l does. isMember
// says whether that user is confined at the moment. It must not block.
func (l *List) ForUser(isMember func() bool) *List {
	user := &List{host: l, isMember: isMember}
	user.current.Store(&filters{})
	return user
}

// With returns a list that redacts values too, and leaves l as it is.
func (l *List) With(values []string) *List {
	if len(values) == 0 {
		return l
	}
	user := l.ForUser(func() bool { return true })
	user.SetOwn(Own{Values: values})
	return user
}

// SetOwn replaces what a user's list has of that user. Values that are gone are still
// redacted for a while, since running commands have them.
func (l *List) SetOwn(own Own) {
	values := union(own.Values, nil)
	l.change(values, func() {
		l.addRecent(slices.DeleteFunc(l.values, func(value string) bool { return contains(values, value) }))
		l.values = values
		l.own = own
	})
}

// Variables returns a user's own variables, as NAME=value. They are for commands that the user
// controls, and must not reach a program that has the host's rights or keys.
func (l *List) Variables() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.own.Variables)
}

// inherited returns the part of the host's environment that a user gets.
func (l *List) inherited() []string {
	l.mu.Lock()
	withheld := l.own.Withheld
	l.mu.Unlock()
	isMember := l.isMember()
	if !isMember && len(withheld) == 0 {
		return l.host.Environ()
	}
	return slices.DeleteFunc(slices.Clone(l.host.Environ()), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return slices.Contains(withheld, name) || (isMember && !isSetting(name, value))
	})
}

// settingName matches the variables that say where programs are and how they speak. Nothing else
// is known to be harmless: DATABASE_URL or SENTRY_DSN is as much a credential as GH_TOKEN.
var settingName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\w*(PATH|HOME|ROOT|_DIR|_PREFIX|CACHE)|USER|LOGNAME|SHELL|TERM|COLORTERM|NO_COLOR|CI|TZ|TZDIR|` +
		`LANG|LANGUAGE|LC_\w+|LOCALE_ARCHIVE|TMPDIR|TMP|TEMP|XDG_\w+|VIRTUAL_ENV|CC|CXX|(C|CXX|CPP|LD|MAKE|RUST|GO)FLAGS|CGO_\w+|` +
		`GO(BIN|PROXY|SUMDB|NOSUMDB|PRIVATE|TOOLCHAIN)|RUSTUP_TOOLCHAIN|(PIP|UV)_INDEX_URL|(?i:npm_config_(registry|cache))|` +
		`(NIX_)?SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE|GIT_SSL_CAINFO)$`)
})

// isSetting reports whether a member's commands may inherit a variable.
func isSetting(name, value string) bool {
	hasLogin := strings.Contains(value, "://") && strings.ContainsAny(value, "@?")
	return settingName().MatchString(name) && !IsCredential(name) && !hasLogin
}

// Telltales returns what is to be redacted of a value that a user has stored. A credential may be
// shorter than other secrets, unless it is a plain word that would be blanked out of every file.
func Telltales(value string, isCredential bool) (values []string) {
	value = strings.TrimSpace(value)
	isWord := strings.TrimFunc(value, unicode.IsLower) == ""
	if len(value) >= minRedacted || (isCredential && len(value) >= minEmbedded && !isWord) {
		values = append(values, value)
	}
	// Tools number, indent and cut the lines of a private key.
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= minLine && line != value {
			values = append(values, line)
		}
	}
	return values
}

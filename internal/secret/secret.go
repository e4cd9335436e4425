// Package secret is the one list of a host's secrets. Tools, plugins, MCP servers
// and every other child process get their environment from it, and results, diffs
// and the log are redacted by it.
//
// It guarantees that [List.Environ] has no variable that is known to hold a secret,
// by its name or by its value, and that [List.Redact] leaves no secret of
// [minRedacted] bytes or more, as it is or as JSON escapes it.
//
// Each user has a list of their own on top of the host's, which is used only for their work. So
// what one of them stores neither hides nor slows anybody else's output.
//
// It guards against accidents: a program with the host's rights can find them all.
package secret

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	placeholder = "[redacted]"
	// minEmbedded is the least length of a key that is looked for inside a variable's value.
	// A shorter one, such as a local server's key "k", would occur there by chance.
	minEmbedded = 8
	// minRedacted is the least length of a secret that is redacted. It keeps placeholder keys,
	// such as "not-needed", from being blanked out of every file that mentions them.
	minRedacted = 12
	// maxRecent bounds the secrets that come with requests, such as a new token for each task.
	maxRecent = 1024
	// maxRecentBytes bounds their size.
	maxRecentBytes = 512 << 10
)

// List holds a host's secrets, or a user's. It is safe for concurrent use.
type List struct {
	current atomic.Pointer[filters]
	// host and isMember are set in a user's list.
	host     *List
	isMember func() bool

	mu      sync.Mutex
	environ []string
	names   []string
	values  []string
	recent  []string // the oldest first
	onAdd   []func()
	own     Own
}

// filters are computed once for each change, since every tool call uses them.
type filters struct {
	environ   []string
	spellings []string          // of the secrets that are redacted, sorted
	longest   int               // the length of the longest spelling
	replacer  *strings.Replacer // nil if there is nothing to redact
}

// NewList returns the secrets that the process's environment holds at this moment.
func NewList() *List {
	l := &List{environ: os.Environ()}
	l.Add(variableNames(), withoutShort(variableValues()))
	return l
}

// Add adds the names of variables that hold keys, and the keys themselves, for good.
func (l *List) Add(names, values []string) {
	l.change(values, func() {
		l.names = union(l.names, names)
		l.values = union(l.values, values)
	})
}

// AddRecent adds secrets that may be forgotten once [maxRecent] others have been added this way.
func (l *List) AddRecent(values ...string) {
	values = withoutShort(union(values, nil))
	l.change(values, func() { l.addRecent(values) })
}

// addRecent takes sorted values, and keeps all of them.
func (l *List) addRecent(values []string) {
	older := slices.DeleteFunc(l.recent, func(value string) bool { return contains(values, value) })
	first := len(older)
	for size := 0; first > 0 && len(older)-first+len(values) < maxRecent; first-- {
		size += len(older[first-1])
		if size > maxRecentBytes {
			break
		}
	}
	l.recent = slices.Concat(older[first:], values)
}

// change runs add, which adds values, and renews the filters.
func (l *List) change(values []string, add func()) {
	l.mu.Lock()
	known := l.all()
	grown := slices.ContainsFunc(values, func(value string) bool { return !contains(known, value) })
	add()
	f := filtersOf(l.redacted())
	f.environ = l.scrubbed(l.all())
	l.current.Store(f)
	onAdd := l.onAdd
	l.mu.Unlock()
	if grown {
		for _, f := range onAdd {
			f()
		}
	}
}

func (l *List) all() []string { return union(l.values, l.recent) }

// redacted returns the secrets that are long enough to redact. A user's have been chosen already.
func (l *List) redacted() []string {
	if l.host != nil {
		return l.all()
	}
	return withoutShort(l.all())
}

func contains(sorted []string, value string) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}

// OnAdd has f called by every Add that brings a new secret, before that returns.
func (l *List) OnAdd(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onAdd = append(l.onAdd, f)
}

// Values returns the secrets that are redacted, for another process that has to redact them.
// A user's list returns only its own.
func (l *List) Values() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.redacted()
}

// AddPassword adds a secret that a person may have chosen.
func (l *List) AddPassword(password string) {
	l.Add(nil, withoutShort([]string{password}))
}

// withoutShort drops the values that are shorter than minRedacted. A password such as "opencode"
// or a header such as "production" would otherwise remove PATH or NODE_ENV from the environment.
func withoutShort(values []string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return len(value) < minRedacted })
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// Environ returns the host's environment without the secrets. It is never nil.
// Callers may append to it, but not change it. It has none of a user's [List.Variables].
func (l *List) Environ() []string {
	if l.host != nil {
		return l.inherited()
	}
	return slices.Clip(l.current.Load().environ)
}

// scrubbed returns the variables that hold no secret.
func (l *List) scrubbed(secrets []string) []string {
	kept := make([]string, 0, len(l.environ))
	for _, entry := range l.environ {
		name, value, _ := strings.Cut(entry, "=")
		secretName := slices.Contains(l.names, name)
		secretValue := slices.ContainsFunc(secrets, func(secret string) bool { return reveals(value, secret) })
		if !secretName && !secretValue {
			kept = append(kept, entry)
		}
	}
	return kept
}

// reveals reports whether a variable's value gives a secret away.
func reveals(value, secret string) bool {
	if len(secret) < minEmbedded {
		return secret != "" && value == secret
	}
	return strings.Contains(value, secret)
}

// Redact replaces the secrets in text, and all that has the form of a token, by "[redacted]".
func (l *List) Redact(text string) string {
	if l.host != nil {
		// The host's come first, or a user could choose a value that breaks one of them up.
		text = l.host.Redact(text)
	}
	return redactTokens(l.current.Load().redact(text))
}

// RedactPiece is Redact for a text that more will follow. It holds back an end that may
// be the start of a secret, which the caller must put before the next piece.
func (l *List) RedactPiece(text string) (redacted, held string) {
	if l.host != nil {
		text, held = l.host.RedactPiece(text)
	}
	redacted, start := l.current.Load().redactPiece(text)
	redacted, tokenStart := cutTokenStart(redactTokens(redacted))
	return redacted, tokenStart + start + held
}

func filtersOf(values []string) *filters {
	f := &filters{}
	for _, value := range values {
		// Log lines and results' metadata are JSON, in which a secret may be escaped.
		f.spellings = append(f.spellings, value, escapeJSON(value, false), escapeJSON(value, true))
	}
	if len(f.spellings) == 0 {
		return f
	}
	f.spellings = union(f.spellings, nil)
	var pairs []string
	// Backwards, since a secret that is a prefix of another would else leave the other's end visible.
	for _, spelling := range slices.Backward(f.spellings) {
		pairs = append(pairs, spelling, placeholder)
		f.longest = max(f.longest, len(spelling))
	}
	f.replacer = strings.NewReplacer(pairs...)
	return f
}

func (f *filters) redact(text string) string {
	if f.replacer == nil {
		return text
	}
	return f.replacer.Replace(text)
}

func (f *filters) redactPiece(text string) (redacted, held string) {
	redacted = f.redact(text)
	for i := max(0, len(text)-f.longest); i < len(text); i++ {
		end := text[i:]
		if !f.begins(end) {
			continue
		}
		// This fails if the end overlaps a whole secret, which has been replaced already.
		if before, ok := strings.CutSuffix(redacted, f.redact(end)); ok {
			return before, end
		}
	}
	return redacted, ""
}

// begins reports whether a longer secret begins with text.
func (f *filters) begins(text string) bool {
	i, isWhole := slices.BinarySearch(f.spellings, text)
	if isWhole {
		i++
	}
	return i < len(f.spellings) && strings.HasPrefix(f.spellings[i], text)
}

func escapeJSON(value string, escapeHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(value) // A string always encodes.
	return strings.TrimSuffix(quoted.String()[1:], "\"\n")
}

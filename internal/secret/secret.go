// Package secret is the one list of a host's secrets. Tools, plugins, MCP servers
// and every other child process get their environment from it, and results, diffs
// and the log are redacted by it.
//
// It guarantees that [List.Environ] has no variable that is known to hold a secret,
// by its name or by its value, and that [List.Redact] leaves no secret of
// [minRedacted] bytes or more, as it is or as JSON escapes it.
//
// It guards against accidents: a program with the host's rights can find them all.
package secret

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// minEmbedded is the least length of a key that is looked for inside a variable's value.
	// A shorter one, such as a local server's key "k", would occur there by chance.
	minEmbedded = 8
	// minRedacted is the least length of a secret that is redacted. It keeps placeholder keys,
	// such as "not-needed", from being blanked out of every file that mentions them.
	minRedacted = 12
	// maxRecent bounds the secrets that come with requests, such as a new token for each task.
	maxRecent = 1024
)

// List holds a host's secrets. It is safe for concurrent use.
type List struct {
	current atomic.Pointer[filters]

	mu      sync.Mutex
	environ []string
	names   []string
	values  []string
	recent  []string // the oldest first
	onAdd   []func()
}

// filters are computed once for each change, since every tool call uses them.
type filters struct {
	environ   []string
	spellings []string          // of the secrets that are redacted, longest first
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
	l.change(values, func() {
		older := slices.DeleteFunc(l.recent, func(value string) bool { return contains(values, value) })
		room := max(0, maxRecent-len(values))
		l.recent = slices.Concat(older[max(0, len(older)-room):], values)
	})
}

// change runs add, which adds values, and renews the filters.
func (l *List) change(values []string, add func()) {
	l.mu.Lock()
	known := l.all()
	grown := slices.ContainsFunc(values, func(value string) bool { return !contains(known, value) })
	add()
	all := l.all()
	spellings := spellingsOf(all)
	l.current.Store(&filters{environ: l.scrubbed(all), spellings: spellings, replacer: replacerOf(spellings)})
	onAdd := l.onAdd
	l.mu.Unlock()
	if grown {
		for _, f := range onAdd {
			f()
		}
	}
}

func (l *List) all() []string { return union(l.values, l.recent) }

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
func (l *List) Values() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return withoutShort(l.all())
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
// Callers may append to it, but not change it.
func (l *List) Environ() []string { return slices.Clip(l.current.Load().environ) }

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

// Redact replaces the secrets in text by "[redacted]".
func (l *List) Redact(text string) string {
	replacer := l.current.Load().replacer
	if replacer == nil {
		return text
	}
	return replacer.Replace(text)
}

// RedactPiece is Redact for a text that more will follow. It holds back an end that may
// be the start of a secret, which the caller must put before the next piece.
func (l *List) RedactPiece(text string) (redacted, held string) {
	redacted = l.Redact(text)
	spellings := l.current.Load().spellings
	if len(spellings) == 0 {
		return redacted, ""
	}
	for i := max(0, len(text)-len(spellings[0])); i < len(text); i++ {
		end := text[i:]
		begins := func(secret string) bool { return len(secret) > len(end) && strings.HasPrefix(secret, end) }
		if !slices.ContainsFunc(spellings, begins) {
			continue
		}
		// This fails if the end overlaps a whole secret, which has been replaced already.
		if before, ok := strings.CutSuffix(redacted, l.Redact(end)); ok {
			return before, end
		}
	}
	return redacted, ""
}

func spellingsOf(values []string) []string {
	var spellings []string
	for _, value := range withoutShort(slices.Clone(values)) {
		// Log lines and results' metadata are JSON, in which a secret may be escaped.
		spellings = append(spellings, value, escapeJSON(value, false), escapeJSON(value, true))
	}
	spellings = union(spellings, nil)
	// Longest first. Otherwise a secret that is a prefix of another would leave the other's end visible.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return spellings
}

func replacerOf(spellings []string) *strings.Replacer {
	if len(spellings) == 0 {
		return nil
	}
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}

func escapeJSON(value string, escapeHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(value) // A string always encodes.
	return strings.TrimSuffix(quoted.String()[1:], "\"\n")
}

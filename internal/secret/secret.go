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
	// minEmbedded is the length from which a key is sought inside a variable's value.
	// A shorter one, such as a local server's key "k", occurs there by chance.
	minEmbedded = 8
	// minRedacted keeps placeholder keys, such as "not-needed", from being blanked
	// out of every file that mentions them.
	minRedacted = 12
)

// List is safe for concurrent use. It only grows.
type List struct {
	current atomic.Pointer[filters]

	mu      sync.Mutex
	environ []string
	names   []string
	values  []string
}

// filters are computed once for each change, since every tool call uses them.
type filters struct {
	environ  []string
	replacer *strings.Replacer // nil if there is nothing to redact
}

// NewList returns the secrets that the process's environment holds at this moment.
func NewList() *List {
	l := &List{environ: os.Environ()}
	l.Add(variableNames(), distinctive(variableValues()))
	return l
}

// Add adds the names of variables that hold keys, and the keys themselves.
func (l *List) Add(names, values []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.names = union(l.names, names)
	l.values = union(l.values, values)
	l.current.Store(&filters{environ: l.scrubbed(), replacer: replacerOf(l.values)})
}

// AddPassword adds a secret that a person may have chosen.
func (l *List) AddPassword(password string) {
	l.Add(nil, distinctive([]string{password}))
}

// distinctive drops the short values. A password such as "opencode" or a header
// such as "production" would otherwise take PATH or NODE_ENV with it.
func distinctive(values []string) []string {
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

func (l *List) scrubbed() []string {
	kept := make([]string, 0, len(l.environ))
	for _, entry := range l.environ {
		name, value, _ := strings.Cut(entry, "=")
		holds := func(secret string) bool {
			if len(secret) < minEmbedded {
				return secret != "" && value == secret
			}
			return strings.Contains(value, secret)
		}
		if !slices.Contains(l.names, name) && !slices.ContainsFunc(l.values, holds) {
			kept = append(kept, entry)
		}
	}
	return kept
}

// Redact replaces the secrets in text by "[redacted]".
func (l *List) Redact(text string) string {
	replacer := l.current.Load().replacer
	if replacer == nil {
		return text
	}
	return replacer.Replace(text)
}

func replacerOf(values []string) *strings.Replacer {
	var spellings []string
	for _, value := range distinctive(slices.Clone(values)) {
		// A line of the log, and a result's metadata, are JSON.
		spellings = union(spellings, []string{value, escapeJSON(value, false), escapeJSON(value, true)})
	}
	if len(spellings) == 0 {
		return nil
	}
	// The longest first, or one that begins another would leave its rest.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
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

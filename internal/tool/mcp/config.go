package mcp

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	defaultStartup   = 30 * time.Second
	defaultCatalog   = 30 * time.Second
	defaultExecution = time.Hour

	// minSecret is the length from which a configured value is kept out of errors.
	minSecret = 8
	// maxError bounds the text of an error, which a server may have written.
	maxError = 2 << 10
)

// Config says how to reach one server: by Command over stdio, or else by URL
// over streamable HTTP. A zero duration means the default.
type Config struct {
	Command []string
	Dir     string            // where Command runs, relative to the session's directory
	Env     map[string]string // added to the pool's base environment

	URL     string
	Headers map[string]string

	Disabled bool

	Startup   time.Duration // to start and shake hands
	Catalog   time.Duration // to list tools or resources
	Execution time.Duration // for one call

	// NoOwnFiles keeps a sandbox from opening the files that Command names.
	NoOwnFiles bool
	// Secrets are the parts of the above that members must not learn.
	Secrets []string `json:"-"`
}

func (c Config) withDefaults() Config {
	if c.Startup <= 0 {
		c.Startup = defaultStartup
	}
	if c.Catalog <= 0 {
		c.Catalog = defaultCatalog
	}
	if c.Execution <= 0 {
		c.Execution = defaultExecution
	}
	return c
}

func (c Config) equal(d Config) bool {
	sameLocal := slices.Equal(c.Command, d.Command) && c.Dir == d.Dir && maps.Equal(c.Env, d.Env)
	sameRemote := c.URL == d.URL && maps.Equal(c.Headers, d.Headers)
	sameTimeouts := c.Startup == d.Startup && c.Catalog == d.Catalog && c.Execution == d.Execution
	return sameLocal && sameRemote && sameTimeouts && c.Disabled == d.Disabled
}

// describe returns the text of err, without the values in c that may be secrets.
func (c Config) describe(err error) string {
	text := err.Error()
	if u, err := url.Parse(c.URL); err == nil && u.Host != "" {
		text = strings.ReplaceAll(text, u.Host+u.RequestURI(), u.Host)
	}
	values := slices.AppendSeq(slices.Clone(c.Secrets), maps.Values(c.Env))
	for _, value := range c.Headers {
		_, credential, _ := strings.Cut(value, " ") // What follows "Bearer".
		values = append(values, value, credential)
	}
	return clip(redact(text, values), maxError)
}

func redact(text string, secrets []string) string {
	for _, value := range secrets {
		if len(value) >= minSecret {
			text = strings.ReplaceAll(text, value, "[redacted]")
		}
	}
	return text
}

// clip returns at most limit bytes of text, as valid UTF-8.
func clip(text string, limit int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
}

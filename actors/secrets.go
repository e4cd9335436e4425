package actors

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/tool"
)

// minRedacted keeps placeholder keys, such as "not-needed", from being blanked
// out of every file that mentions them.
const minRedacted = 12

// secrets keeps the providers' keys and the host's own secrets from tools, and out of what
// tools return: a model may well read the config file, and a result goes to every client.
type secrets struct {
	// shell has an environment without them.
	shell  *tool.ShellConfig
	hidden *strings.Replacer
}

// learnSecrets reads the config's secrets anew, and adds some that are only hidden.
func (b *toolbox) learnSecrets(cfg *config.Config, hidden ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hidden = append(b.hidden, hidden...)
	b.secrets.Store(secretsOf(cfg, b.hidden))
}

func secretsOf(cfg *config.Config, hidden []string) *secrets {
	names, values := cfg.Secrets()
	values = append(values, strings.TrimSpace(os.Getenv("TROUPE_RELAY_TOKEN")), os.Getenv("TROUPE_CLUSTER_SECRET"),
		strings.TrimPrefix(strings.TrimSpace(os.Getenv("TROUPE_WEBHOOK_SECRET")), "whsec_"))
	s := &secrets{shell: &tool.ShellConfig{
		Path: cfg.Shell.Path, Wrapper: cfg.Shell.Wrapper, Timeout: cfg.Shell.Timeout,
		Env: tool.ScrubEnv(os.Environ(), names, values),
	}}
	values = append(values, hidden...)
	for _, value := range values { // A line of the log, and a result's metadata, are JSON.
		quoted, _ := store.Marshal(value) // It is a string.
		if escaped := string(quoted[1 : len(quoted)-1]); escaped != value && len(value) >= minRedacted {
			values = append(values, escaped)
		}
	}
	// The longest first, or one that begins another would leave its rest.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		if len(value) >= minRedacted {
			pairs = append(pairs, value, "[redacted]")
		}
	}
	if pairs != nil {
		s.hidden = strings.NewReplacer(pairs...)
	}
	return s
}

func (s *secrets) redactText(text string) string {
	if s.hidden == nil {
		return text
	}
	return s.hidden.Replace(text)
}

func (s *secrets) redact(r session.Result) session.Result {
	if s.hidden == nil {
		return r
	}
	r.Output = slices.Clone(r.Output)
	for i, block := range r.Output {
		r.Output[i] = s.redactText(block)
	}
	if r.Metadata != nil {
		r.Metadata = []byte(s.redactText(string(r.Metadata)))
	}
	if r.Failure != nil {
		r.Failure = &session.Failure{Type: r.Failure.Type, Message: s.redactText(r.Failure.Message)}
	}
	return r
}

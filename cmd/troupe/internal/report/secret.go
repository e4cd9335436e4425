package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/secret/vault"
)

// SecretName names a secret within a sentence.
func SecretName(s client.Secret) string {
	return term.Clean(vault.Entry{Kind: vault.Kind(s.Kind), Name: s.Name}.String())
}

// Secrets returns a table of a user's secrets.
func Secrets(list []client.Secret, style term.Style) string {
	if len(list) == 0 {
		return ""
	}
	var rows [][]string
	for _, s := range list {
		state := "in use"
		if s.Locked {
			state = "locked: set it again"
		} else if !s.Active {
			state = "spare"
		}
		updated := s.Updated.Time().Local().Format(time.DateOnly)
		rows = append(rows, []string{s.Kind, term.Line(s.Name, dataWidth), state, updated, term.Line(s.Label, dataWidth)})
	}
	return table(style, "KIND\tNAME\tSTATE\tUPDATED\tLABEL", rows)
}

// SealWorks describes a key that has no [SealTrouble].
func SealWorks(seal client.Seal) string {
	if seal.Key == "" {
		return "Nothing is sealed yet"
	}
	return fmt.Sprintf("The key %s is in use, and the host opens all of its %s", term.Clean(seal.Key), term.Count(seal.Secrets, "secret"))
}

// SealTrouble says which nodes lack the key and which secrets do not open, or returns "".
func SealTrouble(seal client.Seal) string {
	var text strings.Builder
	for _, node := range seal.Lacking {
		fmt.Fprintf(&text, "The node %s lacks the key %s, or does not answer. Give every node the same %s.\n", node, seal.Key, secret.KeyVariable)
	}
	if len(seal.Locked) > 0 {
		fmt.Fprintf(&text, "The key to these secrets is missing. Add its line to %s in the data folder, or set %s.\n"+
			"If they come from a cluster that had no such variable, the key is its TROUPE_CLUSTER_SECRET.\n"+
			"Or else their users must enter them again, with `troupe secret set`:\n", secret.KeyFile, secret.KeyVariable)
	}
	for _, s := range seal.Locked {
		fmt.Fprintf(&text, "  %s: %s\n", s.User, SecretName(s))
	}
	return term.Clean(text.String())
}

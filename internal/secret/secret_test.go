package secret

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEnvironDropsSecretsByNameAndByValue(t *testing.T) {
	kept := []string{"PLAIN=/home/k", "EMPTY=", "MINE_TOO=1", "TOOLS=/opt/opencode/bin", "STAGE=production"}
	dropped := []string{
		"OPENCODE_CONFIG_CONTENT={}", "MINE=1", "SHORT=k", "URL=https://u:long-key@host",
		"TROUPE_PASSWORD=opencode", "TROUPE_WEBHOOK_SECRET=whsec_0123456789abcdef", "COPY=0123456789abcdef",
		"OTEL_EXPORTER_OTLP_HEADERS=stage=production,Authorization=Bearer%20collector-token", "TOKEN=collector-token",
		"LATE=a-generated-password",
	}
	for _, entry := range slices.Concat(kept, dropped) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	l := NewList()
	l.Add([]string{"MINE"}, []string{"", "k", "long-key"})
	l.AddPassword("a-generated-password")
	for _, entry := range slices.Concat(kept, dropped) {
		if got, want := slices.Contains(l.Environ(), entry), slices.Contains(kept, entry); got != want {
			t.Errorf("%s is kept: %v, want %v", entry, got, want)
		}
	}
}

func TestRedactFindsEverySpelling(t *testing.T) {
	t.Setenv("TROUPE_RELAY_TOKEN", " the-relay's-token\n")
	l := NewList()
	l.Add(nil, []string{"not-needed", "a-provider-key", "a-provider-key-and-more", `quote"and<angle`})
	got := l.Redact(`not-needed a-provider-key-and-more the-relay's-token quote"and<angle quote\"and<angle quote\"and\u003cangle`)
	if want := "not-needed" + strings.Repeat(" [redacted]", 5); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheOldestRecentSecretsAreForgotten(t *testing.T) {
	l := NewList()
	l.AddPassword("the-hosts-password")
	var tokens []string
	for i := range maxRecent + 1 {
		tokens = append(tokens, fmt.Sprintf("a-tasks-token-%04d", i))
	}
	l.AddRecent(tokens...)
	l.AddRecent(tokens[0])
	got := l.Redact("the-hosts-password " + strings.Join(tokens[:3], " "))
	if want := "[redacted] [redacted] " + tokens[1] + " [redacted]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRedactingInPiecesIsRedactingTheWhole(t *testing.T) {
	l := NewList()
	l.Add(nil, []string{"sk-0123456789s", "sk-0123456789s-longer", "two\nlines of a key"})
	const text = "s sk-0123456789s sk-0123456789s-longer, sk-01 two\nlines of a keysk-0123456789s"
	for size := 1; size <= len(text); size++ {
		var got, redacted, held string
		for piece := range slices.Chunk([]byte(text), size) {
			redacted, held = l.RedactPiece(held + string(piece))
			got += redacted
		}
		got += l.Redact(held)
		if got != l.Redact(text) {
			t.Errorf("in pieces of %d: %q", size, got)
		}
	}
}

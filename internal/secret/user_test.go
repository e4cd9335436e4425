package secret

import (
	"slices"
	"strings"
	"testing"
)

func TestAUsersListHidesTheirsAndTheHostsAndChangesNoOther(t *testing.T) {
	const hosts, own = "the-hosts-key-0123", "adas-own-key-4567"
	host := NewList()
	host.Add(nil, []string{hosts})
	ada, bob := host.With([]string{own, "overlapping the-h"}), host.With([]string{"bobs-own-key-8901"})
	text := "a " + own + " overlapping " + hosts + "."
	for size := 1; size <= len(text); size++ {
		var got, held string
		for piece := range slices.Chunk([]byte(text), size) {
			var redacted string
			redacted, held = ada.RedactPiece(held + string(piece))
			got += redacted
		}
		got += ada.Redact(held)
		if got != "a [redacted] overlapping [redacted]." {
			t.Errorf("in pieces of %d: %q", size, got)
		}
	}
	if bob.Redact(own) != own || host.Redact(own) != own {
		t.Error("one user's value is redacted for others")
	}
	ada.SetOwn(Own{})
	if ada.Redact(own) == own {
		t.Error("a value that a running command may have is shown once it is removed")
	}
}

func TestAMemberInheritsOnlySettings(t *testing.T) {
	settings := map[string]bool{
		"JAVA_HOME=/opt/java": true, "LC_ALL=C": true, "PIP_INDEX_URL=https://pypi.example/simple": true,
		"GH_TOKEN=t": false, "DATABASE_URL=postgres://db": false, "SSH_AUTH_SOCK=/s": false,
		"GOPROXY=https://u:p@proxy.example": false, "SIGNING_KEY_PATH=/k": false,
	}
	for entry := range settings {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	isMember := true
	user := NewList().ForUser(func() bool { return isMember })
	for entry, want := range settings {
		isMember = true
		if slices.Contains(user.Environ(), entry) != want {
			t.Errorf("a member inherits %s: want %v", entry, want)
		}
		isMember = false
		if !slices.Contains(user.Environ(), entry) {
			t.Errorf("an admin lacks %s", entry)
		}
	}
}

func TestTelltales(t *testing.T) {
	const line = "MIIEvQIBADANBgkqhkiG9w0B"
	for value, want := range map[string][]string{
		"hunter22": {"hunter22"}, "ada-secret": {"ada-secret"}, "TopSecret": {"TopSecret"},
		"postgres": nil, "a1": nil, "--\n" + line + "\n--": {"--\n" + line + "\n--", line},
	} {
		if got := Telltales(value, true); !slices.Equal(got, want) {
			t.Errorf("%q: got %q", value, got)
		}
	}
}

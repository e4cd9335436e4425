package login

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
)

func TestATokenIsOnlyForItsAddresses(t *testing.T) {
	s := Store(filepath.Join(t.TempDir(), "logins"))
	err := errors.Join(s.Prepare(), s.Save([]string{"https://a.example", "http://localhost:4096"}, "ours"), s.Save([]string{"https://b.example"}, "other"))
	if err != nil {
		t.Fatal(err)
	}
	for addresses, want := range map[string]string{
		"https://A.example:443/":                  "ours",
		"http://127.0.0.1:4096 https://a.example": "ours",
		"http://a.example":                        "",
		"https://a.example:8443":                  "",
		"https://a.example/other":                 "",
		"https://a.example https://b.example":     "",
		"https://a.example https://c.example":     "",
	} {
		if got, err := s.Token(strings.Fields(addresses)); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", addresses, got, err, want)
		}
	}
	if info, err := os.Stat(s.path("https://a.example")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v and %v, want a file of mode 600", info, err)
	}
}

// answers is a host that gives a code for a minute, and then each of these in turn, the last for ever.
type answers []any

func (a *answers) Call(_ context.Context, _, path string, _, reply any) error {
	if path == "/auth/device" {
		return json.Unmarshal([]byte(`{"data": {"expiresIn": 60, "interval": 2}}`), reply)
	}
	next := (*a)[0]
	if len(*a) > 1 {
		*a = (*a)[1:]
	}
	if err, failed := next.(error); failed {
		return err
	}
	return json.Unmarshal([]byte(`{"data": `+next.(string)+`}`), reply)
}

func TestPollingEndsWithATokenOrACause(t *testing.T) {
	const done = `{"token": {"token": "the secret"}}`
	for _, test := range []struct {
		host answers
		want string
		took time.Duration
	}{
		{answers{"{}", `{"slowDown": true}`, done}, "the secret", 11 * time.Second},
		{answers{errors.New("no answer"), &protocol.Error{Status: 503}, &protocol.Error{Status: 429}, done}, "the secret", 8 * time.Second},
		{answers{&protocol.Error{Status: 403, Message: "denied"}, done}, "denied", 2 * time.Second},
		{answers{&protocol.Error{Status: 502, Tag: protocol.TagUnavailable, Message: "bad ID token"}, done}, "bad ID token", 2 * time.Second},
		{answers{"{}"}, "has expired", 62 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			got, err := ByDevice(t.Context(), &test.host, func(protocol.DeviceCode) {})
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, test.want) || time.Since(began) != test.took {
				t.Errorf("got %q after %v, want %q after %v", got, time.Since(began), test.want, test.took)
			}
		})
	}
}

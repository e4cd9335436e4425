package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInTheSandboxAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`"sandbox": "workspace"`:                                       "must be an object",
		`"sandbx": {"level": "workspace"}`:                             `did you mean "sandbox"`,
		`"sandbox": {"levl": "workspace"}`:                             `did you mean "level"`,
		`"sandbox": {"level": "strict"}`:                               "must be one of host, workspace, off",
		`"sandbox": {"deny": ["/a"]}`:                                  "looks like a restriction",
		`"sandbox": {"network": ["example.com"]}`:                      "set sandbox.level",
		`"sandbox": {"level": "workspace", "read": ["docs"]}`:          "must be an absolute path",
		`"sandbox": {"level": "workspace", "write": ["/a/*"]}`:         "not a glob",
		`"sandbox": {"level": "workspace", "write": ["{env:NO}/"]}`:    "is not set",
		`"sandbox": {"level": "workspace", "network": ["http://a/b"]}`: "is a URL",
	} {
		_, err := Load(Source{Inline: "{" + text + "}", Getenv: func(string) string { return "" }})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAWorkspaceCannotSetTheSandbox(t *testing.T) {
	path := filepath.Join(t.TempDir(), "troupe.json")
	if err := os.WriteFile(path, []byte(`{"sandbox": {"level": "off"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(Source{Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.ReadLayer(path, nil); err == nil || !strings.Contains(err.Error(), "only the host's config") {
		t.Errorf("got %v", err)
	}
}

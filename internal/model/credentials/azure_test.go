package credentials

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The SDK is held to the Azure CLI, and the CLI is a script whose token is its arguments.
func TestEntraKeepsATokenForEachService(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "AzureCLICredential")
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	install := func(script string) {
		if err := os.WriteFile(filepath.Join(dir, "az"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	issue := func(label string, lifetime time.Duration) {
		install(fmt.Sprintf(`echo "{\"accessToken\":\"%s $*\",\"expires_on\":%d}"`, label, time.Now().Add(lifetime).Unix()))
	}
	entra := NewEntra()
	check := func(address string, wants ...string) {
		t.Helper()
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, address, nil) // It is never sent.
		secrets, err := entra.Authorize(t.Context(), req)
		got := fmt.Sprint(err)
		if err == nil && req.Header.Get("Authorization") == "Bearer "+secrets[0] {
			got = secrets[0]
		}
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s: got %s, want %s", address, got, want)
			}
		}
	}
	const responses = "https://r.openai.azure.com/openai/v1/responses"
	install("echo 'Please sign in.' >&2; exit 1")
	check(responses, "AZURE_API_KEY", "Please sign in.")
	issue("brief", time.Minute)
	check(responses, "brief", "https://cognitiveservices.azure.com")
	issue("second", time.Hour)
	check(responses, "second")
	issue("third", time.Hour)
	check(responses, "second")
	check("https://r.services.ai.azure.com/anthropic/v1/messages", "third", "https://ai.azure.com")
	check("https://r.openai.azure.us/openai/v1/responses", "third", "https://cognitiveservices.azure.us")
	entra.Forget()
	check(responses, "third")
}

package credentials

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/auth"
	adc "cloud.google.com/go/auth/credentials"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"
)

const (
	googleScope = "https://www.googleapis.com/auth/cloud-platform"
	// googleTimeout bounds a search for a token, which outlives the request that began it.
	googleTimeout = time.Minute
	// minGoogleSecret leaves out the last line of a key if it is short enough to occur by chance.
	minGoogleSecret = 12

	googleHelp = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS " +
		"to the path of a key"
)

// Google authorizes requests with Application Default Credentials.
type Google struct {
	// File returns the path of the credentials, or "" to let the library search,
	// which ends at the metadata server.
	File func() string

	// flight lets one request get the token for all, and each stop waiting for it.
	flight singleflight.Group
	found  *auth.Credentials // used only inside flight
	// stale says that found must not be used again.
	stale atomic.Bool
}

type googleToken struct{ value, quotaProject string }

// Authorize gives req a bearer token.
func (g *Google) Authorize(ctx context.Context, req *http.Request) ([]string, error) {
	var result singleflight.Result
	select {
	case result = <-g.flight.DoChan("", func() (any, error) { return g.token() }):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if result.Err != nil {
		return nil, fmt.Errorf("%w; %s", result.Err, googleHelp)
	}
	t := result.Val.(googleToken)
	req.Header.Set("Authorization", "Bearer "+t.value)
	if t.quotaProject != "" && req.Header.Get("X-Goog-User-Project") == "" {
		req.Header.Set("X-Goog-User-Project", t.quotaProject)
	}
	return []string{t.value}, nil
}

// Forget drops the token, and returns how to sign in.
func (g *Google) Forget() string {
	g.stale.Store(true)
	return googleHelp
}

// token returns the token that the library keeps, or a new one.
func (g *Google) token() (googleToken, error) {
	ctx, cancel := context.WithTimeout(context.Background(), googleTimeout)
	defer cancel()
	stale := g.stale.Swap(false)
	if g.found == nil || stale {
		var err error
		g.found, err = findGoogle(g.File())
		if err != nil {
			return googleToken{}, err
		}
	}
	found := g.found
	token, err := found.Token(ctx)
	if err != nil {
		g.found = nil // The file is read anew, so that a new sign-in needs no restart.
		return googleToken{}, withoutSecrets(err, found.JSON())
	}
	quotaProject, err := found.QuotaProjectID(ctx)
	return googleToken{token.Value, quotaProject}, err
}

func findGoogle(path string) (*auth.Credentials, error) {
	options := &adc.DetectOptions{
		Scopes: []string{googleScope},
		Logger: slog.New(slog.DiscardHandler), // The library's own can be made to print tokens.
	}
	if path == "" {
		return adc.DetectDefault(options)
	}
	file, err := readGoogleFile(path)
	if err != nil {
		return nil, err
	}
	// For a user's credentials, the library takes this address only as an option.
	options.TokenURL = gjson.GetBytes(file, "token_uri").Str
	found, err := adc.NewCredentialsFromJSON(adc.CredType(gjson.GetBytes(file, "type").Str), file, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found, nil
}

func readGoogleFile(path string) ([]byte, error) {
	if strings.Contains(path, "{") {
		// The library's error would quote it.
		return nil, errors.New("give the path of the key file, not its content")
	}
	file, err := os.ReadFile(path)
	return bytes.TrimPrefix(file, []byte("\uFEFF")), err
}

// GoogleProject returns the project that a credentials file names, or "".
func GoogleProject(path string) string {
	file, _ := readGoogleFile(path) // The first request reports it.
	return cmp.Or(gjson.GetBytes(file, "project_id").Str, gjson.GetBytes(file, "quota_project_id").Str)
}

// GoogleSecrets returns the secrets in a credentials file, or none if it cannot be read.
func GoogleSecrets(path string) []string {
	file, _ := readGoogleFile(path) // The first request reports it.
	return secretsIn(file)
}

func secretsIn(file []byte) []string {
	var secrets []string
	for _, prefix := range []string{"", "source_credentials."} {
		for _, key := range []string{"private_key", "refresh_token", "client_secret"} {
			// A key is taken line by line, since output may show it with any line ends, or in part.
			for line := range strings.Lines(gjson.GetBytes(file, prefix+key).Str) {
				line = strings.TrimSpace(line)
				if len(line) >= minGoogleSecret && !strings.HasPrefix(line, "-----") {
					secrets = append(secrets, line)
				}
			}
		}
	}
	return secrets
}

// tokenError is a failure to get a token, whose text has no secret.
type tokenError struct {
	text  string
	cause error
}

func (e tokenError) Error() string { return e.text }
func (e tokenError) Unwrap() error { return e.cause }

// withoutSecrets hides the file's secrets in err, which quotes the token server's answer.
func withoutSecrets(err error, file []byte) error {
	text := err.Error()
	for _, secret := range secretsIn(file) {
		text = strings.NewReplacer(secret, "[redacted]", url.QueryEscape(secret), "[redacted]").Replace(text)
	}
	return tokenError{text, err}
}

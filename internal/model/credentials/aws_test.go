package credentials

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// awsHome gives the SDK an empty home, and keeps it from the metadata server. It returns a
// function that writes a file there.
func awsHome(t *testing.T) (write func(name, text string) string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(home, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(home, "credentials"))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return func(name, text string) string {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
}

// signedBy returns the id of the key that a signs with, and the secrets that it reports.
func signedBy(t *testing.T, a *AWS) (id string, secrets []string, err error) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1:1", strings.NewReader("{}"))
	secrets, err = AWSSigner{Identity: a, Service: "bedrock", Region: "eu-west-1"}.Authorize(t.Context(), req)
	_, scope, _ := strings.Cut(req.Header.Get("Authorization"), "Credential=")
	id, _, _ = strings.Cut(scope, "/")
	return id, secrets, err
}

func TestAWSTokenServices(t *testing.T) {
	write := awsHome(t)
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if r.Header.Get("X-Amz-Sso_bearer_token") == "login" {
			fmt.Fprint(w, `{"roleCredentials":{"accessKeyId":"sso","secretAccessKey":"S","sessionToken":"T","expiration":4102444800000}}`)
		} else if r.FormValue("WebIdentityToken") == "jwt" {
			fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>web</AccessKeyId>`+
				`<SecretAccessKey>S</SecretAccessKey><SessionToken>T</SessionToken><Expiration>3000-01-01T00:00:00Z</Expiration>`+
				`</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
		}
	}))
	defer server.Close()
	// The chain ignores AWS_ENDPOINT_URL itself.
	t.Setenv("AWS_ENDPOINT_URL_SSO", server.URL)
	t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/r")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", write("token", "jwt"))
	write("config", "[profile work]\nsso_start_url=start\nsso_region=us-east-1\nsso_account_id=1\nsso_role_name=r\n")

	sso := NewAWS(AWSKeys{}, "work", "")
	if _, _, err := signedBy(t, sso); err == nil || !strings.Contains(err.Error(), "aws sso login") {
		t.Errorf("before the sign-in: got %v", err)
	}
	// The file is named by the SHA-1 of the start URL.
	write(".aws/sso/cache/2b020927d3c6eb407223a1baa3d6ce3597a3f88d.json", `{"accessToken":"login","expiresAt":"3000-01-01T00:00:00Z"}`)
	for want, a := range map[string]*AWS{"sso": sso, "web": NewAWS(AWSKeys{}, "", ""), "own": NewAWS(AWSKeys{"own", "S", "T"}, "work", "")} {
		for range 2 {
			if id, secrets, err := signedBy(t, a); id != want || !slices.Equal(secrets, []string{"S", "T"}) {
				t.Errorf("got %q, %q and %v, want %s", id, secrets, err, want)
			}
		}
	}
	if asked.Load() != 2 {
		t.Errorf("asked for keys %d times", asked.Load())
	}
}

func TestAWSKeysAreReplacedInTheirFile(t *testing.T) {
	write := awsHome(t)
	synctest.Test(t, func(t *testing.T) {
		a := NewAWS(AWSKeys{}, "", "")
		for _, want := range []string{"old", "new"} {
			write("credentials", "[default]\naws_secret_access_key=S\naws_access_key_id="+want)
			if id, _, err := signedBy(t, a); id != want {
				t.Errorf("got %q and %v, want %s", id, err, want)
			}
			time.Sleep(awsFileKeysAge + time.Second)
		}
	})
}

func TestAWSForgetsKeysThatHaveNoExpiry(t *testing.T) {
	awsHome(t)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "S\r")
	a := NewAWS(AWSKeys{}, "", "")
	for _, want := range []string{"old", "new"} {
		t.Setenv("AWS_ACCESS_KEY_ID", want+"\r")
		if id, secrets, err := signedBy(t, a); id != want || secrets[0] != "S" {
			t.Errorf("got %q, %q and %v, want %s", id, secrets, err, want)
		}
		AWSSigner{Identity: a}.Forget()
	}
}

func TestAWSFailuresHelpAndHoldNoSecret(t *testing.T) {
	write := awsHome(t)
	write("config", "[profile broken]\ncredential_process=echo SECRET\n")
	for profile, want := range map[string]string{"": "found no AWS credentials", "broken": "credential_process", "typo": "typo"} {
		_, _, err := signedBy(t, NewAWS(AWSKeys{}, profile, ""))
		if got := strings.ReplaceAll(fmt.Sprint(err), awsHelp, "HELP"); !strings.Contains(got, want) || !strings.Contains(got, "HELP") || strings.Contains(got, "SECRET") {
			t.Errorf("profile %q: got %v", profile, err)
		}
	}
}

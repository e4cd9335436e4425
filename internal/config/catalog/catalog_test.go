package catalog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const published = `{
	"b": {"name": "B", "env": ["B_API_KEY"], "npm": "pkg", "models": {
		"m": {"name": "M\nN", "limit": {"context": 9}, "cost": {"input": 1, "tiers": [{"tier": {"size": 5}, "input": 2}]}, "new": 1},
		"typed": {"limit": "big"}, "negative": {"cost": {"input": -1}}, "huge": {"limit": {"output": 2000000000}}, "a#b": {}, "null": null}},
	"a": {"models": {"n": {}}}, "x/y": {"models": {"n": {}}}, "empty": {}, "odd": 1}`

// serve returns a cache whose server answers with *body.
func serve(t *testing.T, body *string) Cache {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if *body == "" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, *body)
	}))
	t.Cleanup(server.Close)
	return Cache{Dir: filepath.Join(t.TempDir(), "cache"), URL: server.URL}
}

func fetch(t *testing.T, c Cache) *Catalog {
	t.Helper()
	got, err := c.Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestFetchKeepsWhatMakesSense(t *testing.T) {
	c := serve(t, new(published))
	if c.Read().Provider("b").Models() != nil || c.Read().Fresh() {
		t.Error("a missing copy knows something")
	}
	fetched, read := fetch(t, c), c.Read()
	models := read.Provider("b").Models()
	if !fetched.Equal(read) || !read.Fresh() || len(read.Providers()) != 2 || len(models) != 1 || read.Provider("b").Package != "pkg" {
		t.Fatalf("got %d providers and the models %v", len(read.Providers()), models)
	}
	if m := models["m"]; m.Limit.Context != 9 || m.Cost.Input != 1 || m.Cost.Tiers[0].Above.Size != 5 || m.Cost.Tiers[0].Input != 2 {
		t.Errorf("got %+v", m)
	}
	for _, shift := range []time.Duration{-maxAge, 2 * maxAge} {
		if err := os.Chtimes(filepath.Join(c.Dir, fileName), time.Time{}, time.Now().Add(shift)); err != nil || c.Read() == nil || c.Read().Fresh() {
			t.Errorf("dated %v from now: fresh, gone or %v", shift, err)
		}
	}
}

func TestAnOlderEditionIsUsedUntilItIsReplaced(t *testing.T) {
	c := serve(t, new(published))
	fetch(t, c)
	path := filepath.Join(c.Dir, fileName)
	data, _ := os.ReadFile(path)
	if err := os.WriteFile(path, bytes.Replace(data, []byte(" "+edition+"\n"), []byte("\n"), 1), 0o600); err != nil {
		t.Fatal(err)
	}
	if old := c.Read(); old.Provider("b").Models()["m"] == nil || old.Fresh() {
		t.Error("the copy is lost, or counts as fresh")
	}
}

func TestDamagedCopyIsIgnored(t *testing.T) {
	c := serve(t, new(published))
	fetch(t, c)
	if (Cache{Dir: c.Dir, URL: "other"}).Read() != nil {
		t.Error("read another URL's copy")
	}
	path := filepath.Join(c.Dir, fileName)
	good, _ := os.ReadFile(path)
	for _, data := range [][]byte{nil, good[:len(good)-9], bytes.Replace(good, []byte(`"context":9`), []byte(`"context":8`), 1)} {
		if err := os.WriteFile(path, data, 0o600); err != nil || c.Read() != nil {
			t.Errorf("read %q: %v", data, err)
		}
	}
}

func TestBadDownloadLeavesTheCopy(t *testing.T) {
	body := published + strings.Repeat(" ", maxBytes-len(published))
	c := serve(t, &body)
	kept := fetch(t, c)
	for want, bad := range map[string]string{"502": "", "JSON": "<html>", "no models": `{"error":"no"}`, "larger": body + " "} {
		body = bad
		if got, err := c.Fetch(t.Context()); got != nil || err == nil || !strings.Contains(err.Error(), want) || !kept.Equal(c.Read()) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUnwritableFolder(t *testing.T) {
	c := serve(t, new(published))
	if err := os.WriteFile(c.Dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := c.Fetch(t.Context()); got.Provider("a") == nil || err == nil {
		t.Errorf("got %v and %v, want both", got, err)
	}
}

type silent struct{}

func (silent) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestFetchTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := Cache{URL: "http://127.0.0.1/?token=SECRET", Transport: silent{}}.Fetch(t.Context())
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != fetchTimeout || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

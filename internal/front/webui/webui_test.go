package webui

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAPageIsServedBesideTheSharedFiles(t *testing.T) {
	handler := Handler(fstest.MapFS{"page/index.html": {Data: []byte("<p>")}, "page/app.js": {Data: []byte("run()")}})
	get := func(path, tag string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		r.Header.Set("If-None-Match", tag)
		handler.ServeHTTP(w, r)
		return w
	}
	tags := map[string]bool{}
	for path, want := range map[string]string{
		"/": "text/html", "/app.js": "text/javascript", "/transcript.js": "text/javascript", "/base.css": "text/css",
	} {
		w := get(path, "")
		h := w.Header()
		if w.Code != http.StatusOK || !strings.HasPrefix(h.Get("Content-Type"), want) || tags[h.Get("ETag")] {
			t.Errorf("%s: got %d %v", path, w.Code, h)
		}
		if p := h.Get("Content-Security-Policy"); !strings.HasPrefix(p, "default-src 'none'") || strings.Contains(p, "unsafe") {
			t.Errorf("%s has the policy %q", path, p)
		}
		tags[h.Get("ETag")] = true
		if again := get(path, h.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s: got %d for what the browser has", path, again.Code)
		}
	}
	for _, path := range []string{"/shared/", "/page/app.js", "/webui.go"} {
		if w := get(path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", path, w.Code)
		}
	}
}

// Package webui serves a page that has no build step, together with the modules
// that Troupe's pages share. The main ones are conversation.js, which folds
// the messages and events of the host's /api into a session's state, and
// transcript.js, which shows that state. Neither knows how the events travel.
//
// It guarantees a content policy under which a page loads nothing from elsewhere,
// runs no inline script or style, cannot be framed, and cannot turn a string into
// markup. So text from a model or a user stays text.
//
// A page must have an index.html whose links are relative, and no file with the same
// name as a shared one.
package webui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"
)

//go:embed shared
var shared embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes is fixed here and not read from the machine's MIME table, because a browser
// refuses to run a module that has the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves a page's files and the shared ones side by side, whatever
// folders they are embedded in. It panics if two have the same name.
func Handler(page fs.FS) http.Handler {
	mux := http.NewServeMux()
	for _, files := range []fs.FS{shared, page} {
		err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(files, name)
			if err != nil {
				return err
			}
			route := entry.Name()
			if route == "index.html" {
				route = "{$}"
			}
			mux.Handle("GET /"+route, fileHandler(contentTypes[path.Ext(name)], content))
			return nil
		})
		if err != nil {
			panic(fmt.Sprintf("webui: read an embedded file: %v", err))
		}
	}
	return mux
}

func fileHandler(contentType string, content []byte) http.HandlerFunc {
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Type", contentType)
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		// The browser revalidates on every load, so it never mixes the modules of two releases.
		h.Set("Cache-Control", "no-cache")
		h.Set("ETag", tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

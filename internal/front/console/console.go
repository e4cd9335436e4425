// Package console holds the operator's web page.
//
// It guarantees all that package webui does, and that the page uses only the
// host's documented routes.
//
// Callers must check the password, and serve those routes on the same origin.
package console

import (
	"embed"
	"net/http"

	"github.com/troupe/troupe/internal/front/webui"
)

//go:embed page
var page embed.FS

// Routes returns the handlers of the page and of its files, by their patterns.
func Routes() map[string]http.Handler {
	files := webui.Handler(page)
	return map[string]http.Handler{
		"GET /{$}":            files,
		"GET /console/{file}": http.StripPrefix("/console", files),
	}
}

package console

import (
	"fmt"
	"html"
	"net/http"
	"strings"
)

const noticePage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Troupe</title>
<style>body { max-width: 34rem; margin: 20vh auto; padding: 0 1.5rem; font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }</style>
<h1>%s</h1>
<p>%s</p>
%s`

// Notice is a page for somebody who is not signed in, and so cannot load the console's files.
type Notice struct {
	Title, Text string
	Links       []Link
}

// Link leads to a path on the host.
type Link struct{ Text, Path string }

// Write sends the page. Its texts stay text.
func (n Notice) Write(w http.ResponseWriter, status int) {
	var links strings.Builder
	for _, link := range n.Links {
		fmt.Fprintf(&links, "<p><a href=\"%s\">%s</a></p>\n", html.EscapeString(link.Path), html.EscapeString(link.Text))
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, noticePage, html.EscapeString(n.Title), html.EscapeString(n.Text), &links) // The client may have gone.
}

package tool

import (
	"bytes"
	"context"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
)

// The converter cannot be interrupted, and its work grows faster than a page
// does. A page with more nodes, levels or columns than this comes back as plain text.
const (
	maxPageNodes = 50_000
	maxPageDepth = 100
	maxColumns   = 64
)

// pageText returns a response's body as UTF-8, and HTML in the given format.
func pageText(ctx context.Context, body []byte, contentType, format string, at *url.URL) (string, error) {
	if contentType == "" {
		contentType, _, _ = strings.Cut(http.DetectContentType(body), ";")
	}
	kind, _, _ := mime.ParseMediaType(contentType)
	text := decodePage(body, contentType)
	if kind == "application/pdf" || strings.HasPrefix(text, "%PDF-") || strings.Contains(prefixOf(text, 4096), "\x00") ||
		strings.HasPrefix(kind, "image/") && kind != "image/svg+xml" {
		return "", failf("The response is %.100q, which is not text. To save it, use the shell.", kind)
	}
	if format == "html" || kind != "text/html" && kind != "application/xhtml+xml" {
		return text, nil
	}
	page, err := html.Parse(strings.NewReader(text))
	if err != nil {
		return "", failf("The page cannot be parsed (%w). Try the format html.", err)
	}
	if nodes, depth := prune(page); format == "text" || nodes > maxPageNodes || depth > maxPageDepth {
		var b strings.Builder
		writeText(&b, page, false)
		return strings.TrimSpace(blankLines.ReplaceAllString(b.String(), "\n")), nil
	}
	c := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal))))
	markdown, err := c.ConvertNode(page, converter.WithContext(ctx), converter.WithDomain(at.String()))
	if err != nil {
		return "", failf("The page cannot be turned into Markdown (%w). Try the format text.", err)
	}
	return string(markdown), nil
}

// decodePage goes by the byte order mark, the header, and then the page itself.
func decodePage(body []byte, contentType string) string {
	enc, _, certain := charset.DetermineEncoding(body, contentType)
	// The guess sees only the first KiB, which in UTF-8 is often plain ASCII.
	// The last bytes may be half a character, where the body was cut.
	whole := body
	for i := 0; i < utf8.UTFMax-1 && len(body) == maxFetchBytes && !utf8.Valid(whole); i++ {
		whole = whole[:len(whole)-1]
	}
	if !certain && utf8.Valid(whole) {
		return string(whole)
	}
	decoded, _ := enc.NewDecoder().Bytes(body) // Decoders replace what is malformed.
	return string(bytes.TrimPrefix(decoded, []byte("\ufeff")))
}

// prune removes what a reader would not see or cannot use, and measures the rest.
func prune(n *html.Node) (nodes, depth int) {
	n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool {
		// One cell with a huge span would make a huge table.
		return strings.HasPrefix(a.Val, "data:") || a.Key == "colspan" || a.Key == "rowspan"
	})
	for _, child := range dom.AllChildNodes(n) {
		switch dom.NodeName(child) {
		case "head", "script", "style", "noscript", "template", "svg", "iframe", "#comment":
			n.RemoveChild(child)
		default:
			below, levels := prune(child)
			nodes, depth = nodes+below, max(depth, levels)
		}
	}
	if dom.NodeName(n) == "tr" && len(dom.AllChildElements(n)) > maxColumns {
		nodes += maxPageNodes // Every other row would be padded to match.
	}
	return nodes + 1, depth + 1
}

var (
	spaces     = regexp.MustCompile(`\s+`)
	blankLines = regexp.MustCompile(`[ \t]*\n(?:[ \t]*\n)*`)
)

func writeText(b *strings.Builder, n *html.Node, pre bool) {
	name := dom.NodeName(n)
	edge := ""
	switch {
	case n.Type == html.TextNode && pre:
		b.WriteString(n.Data)
	case n.Type == html.TextNode:
		text := spaces.ReplaceAllString(n.Data, " ")
		if strings.HasSuffix(b.String(), "\n") {
			text = strings.TrimPrefix(text, " ")
		}
		b.WriteString(text)
	case name == "td" || name == "th":
		defer b.WriteString("\t")
	case name == "br" || name == "tr" || dom.NameIsBlockNode(name):
		edge = "\n"
	}
	b.WriteString(edge)
	for child := range n.ChildNodes() {
		writeText(b, child, pre || name == "pre")
	}
	b.WriteString(edge)
}

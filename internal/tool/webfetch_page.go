package tool

import (
	"context"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/internal/base/text"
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
	isHTML := kind == "text/html" || kind == "application/xhtml+xml"
	content := decodePage(body, contentType, isHTML)
	if isBinary([]byte(prefixOf(content, binaryProbeBytes))) {
		return "", failf("The response is %.100q, which is not text. To save it, use the shell.", kind)
	}
	if format == "html" || !isHTML {
		return content, nil
	}
	page, err := html.Parse(strings.NewReader(content))
	if err != nil {
		return "", failf("The page cannot be parsed (%w). Try the format html.", err)
	}
	nodes, depth := prune(page)
	tooComplex := nodes > maxPageNodes || depth > maxPageDepth
	if format == "text" || tooComplex {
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

// decodePage uses the encoding that a byte order mark, the header or a page's meta
// tag declares, in that order. All else is UTF-8.
func decodePage(body []byte, contentType string, isHTML bool) string {
	declared, _, fromMarkOrHeader := charset.DetermineEncoding(body, contentType)
	// This exact value is the library's guess. A declared encoding is always wrapped.
	fromMetaTag := isHTML && declared != charmap.Windows1252
	if !fromMarkOrHeader && !fromMetaTag {
		declared = unicode.UTF8
	}
	return text.DecodeDeclared(body, declared)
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
			nodes += below
			depth = max(depth, levels)
		}
	}
	if dom.NodeName(n) == "tr" && len(dom.AllChildElements(n)) > maxColumns {
		nodes += maxPageNodes // Force plain text: Markdown would pad every other row to this width.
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

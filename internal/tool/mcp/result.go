package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/media"
)

func failure(message string) session.Result {
	return session.Result{Failure: &session.Failure{Type: session.FailureTool, Message: message}}
}

func resultOf(answer *sdk.CallToolResult) session.Result {
	if answer.NeedsInput() {
		return failure("The tool asks for more input, which this host cannot give.")
	}
	var blocks []string
	var files []session.File
	for _, content := range answer.Content {
		if file, ok := fileOf(content); ok {
			files = append(files, file)
		} else if text := textOf(content); text != "" {
			blocks = append(blocks, text)
		}
	}
	if len(blocks) == 0 && answer.StructuredContent != nil {
		encoded, _ := json.Marshal(answer.StructuredContent) // It was decoded from JSON.
		blocks = []string{string(encoded)}
	}
	result := session.Result{Output: blocks}
	switch {
	case answer.IsError:
		result = failure(cmp.Or(strings.Join(blocks, "\n"), "The tool failed and gave no reason."))
	case len(blocks)+len(files) == 0:
		result.Output = []string{"(no output)"}
	}
	result.Files = files
	return result
}

// fileOf returns content if it is an image or a PDF, whatever the server calls it.
func fileOf(content sdk.Content) (f session.File, ok bool) {
	switch c := content.(type) {
	case *sdk.ImageContent:
		f.Data = c.Data
	case *sdk.EmbeddedResource:
		if c.Resource != nil {
			f.Name = c.Resource.URI
			f.Data = c.Resource.Blob
		}
	}
	f.MIME = media.Type(f.Data)
	return f, f.MIME != ""
}

// textOf returns content as text, or else says what it was.
func textOf(content sdk.Content) string {
	omitted := func(what, media string, data []byte) string {
		return fmt.Sprintf("[%s not shown: %s, %d bytes]", what, cmp.Or(media, "unknown type"), len(data))
	}
	switch c := content.(type) {
	case *sdk.TextContent:
		return c.Text
	case *sdk.ImageContent:
		return omitted("Image", c.MIMEType, c.Data)
	case *sdk.AudioContent:
		return omitted("Audio", c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		return fmt.Sprintf("[Resource %s: %s]", c.Name, c.URI)
	case *sdk.EmbeddedResource:
		r := c.Resource
		if r == nil {
			return ""
		}
		if len(r.Blob) > 0 {
			return omitted("Resource "+r.URI, r.MIMEType, r.Blob)
		}
		return r.Text
	}
	return ""
}

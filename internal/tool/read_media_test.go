package tool

import (
	"os"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/base/media"
)

func TestTheContentDecidesWhatIsAnImageOrAPDF(t *testing.T) {
	f := newFixture(t, nil)
	for content, kind := range map[string]string{
		"\x89PNG\r\n\x1a\nrest":           "image/png",
		"GIF89a\x01\x00\x01\x00":          "image/gif",
		"%PDF-1.7\r%\xe2\xe3\r12 0 obj<<": media.PDF,
		"%PDF-1.7\n% a long comment":      media.PDF,
		"%PDF- is how a PDF begins":       "",
		"GIF89a is text":                  "",
		"RIFF or WEBPVP8 is text":         "",
		"BM is text":                      "",
		"II* is text":                     "",
	} {
		f.put("a.jpg", content)
		in := input{"path": "a.jpg", "url": servePage(t, "image/jpeg", content)}
		for _, tool := range []Tool{read(), webfetch()} {
			got, err := f.call(t.Context(), tool, in)
			f.must(err)
			isText := len(got.Files) == 0 && strings.Contains(got.Output[0], content)
			isFile := len(got.Files) == 1 && got.Files[0].MIME == kind && string(got.Files[0].Data) == content
			if !isFile && (kind != "" || !isText) {
				t.Errorf("%s of %q: got %+v", tool.Name, content, got)
			}
		}
	}
}

func TestAHugePDFIsRefused(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "%PDF-"})
	f.must(os.Truncate(f.at("a"), media.MaxBytes+1))
	f.fails(read(), onFile("a"), "may have 32 MiB")
	f.fails(webfetch(), input{"url": servePage(t, media.PDF, f.get("a"))}, "more than 32 MiB")
}

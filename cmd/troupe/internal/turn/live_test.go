package turn

import (
	"strings"
	"testing"
)

func TestLiveOutputIsPrintedOnce(t *testing.T) {
	piece := func(offset int64, text string) entry { return entry{Type: outputEntry, Offset: offset, Text: text} }
	result := func(output string) entry { return entry{Type: resultEntry, Output: output} }
	for name, test := range map[string]struct {
		entries []entry
		want    string
	}{
		"the result adds its end": {
			[]entry{piece(0, "a\nb"), piece(3, "c\n"), result("a\nbc\na\nbc\n\nExited with code 1")},
			"  a\n  bc\n  a\n  bc\n  Exited with code 1\n",
		},
		"the result adds nothing": {[]entry{piece(0, "a"), result("a")}, "  a\n"},
		"a gap, and a result without its middle": {
			[]entry{piece(0, "a\n"), piece(1000, "y\n"), result("a\n[cut]\ny\nz\n")},
			"  a\n  … 998 bytes\n  y\n  z\n",
		},
		"a result without the place": {[]entry{piece(0, "a\n"), result("lost")}, "  a\n  lost\n"},
		"a progress bar":             {[]entry{piece(0, "1%\r2%"), piece(5, "\r3%\r4%\r\n")}, "  2%\n  4%\n"},
		"control characters":         {[]entry{piece(0, "\x1b[2J\u009b\n")}, "  ␛[2J\uFFFD\n"},
		"a failure": {
			[]entry{piece(0, "a"), {Type: resultEntry, Output: "a", Error: "stopped"}},
			"  a\n  ✗ stopped\n",
		},
	} {
		var stdout, stderr strings.Builder
		p := printer{stdout: &stdout, stderr: &stderr}
		for _, e := range test.entries {
			p.print(e)
		}
		if stderr.String() != test.want || stdout.Len() > 0 {
			t.Errorf("%s: got %q and %q, want %q", name, stdout.String(), stderr.String(), test.want)
		}
	}
}

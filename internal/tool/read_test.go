package tool

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "1\n\n3\n", "empty": "", "dir/x": ""})
	f.returns(read(), input{"path": "a", "offset": 0, "limit": 0}, "Read file a, lines 1-3\n1: 1\n2: \n3: 3")
	f.returns(read(), input{"path": "a", "offset": 3, "limit": 1}, "Read file a, lines 3-3\n3: 3")
	f.returns(read(), input{"path": "a", "limit": 1}, "Read file a, lines 1-1\n1: 1\n[Output truncated. Continue reading with offset: 2]")
	f.returns(read(), input{"path": "empty"}, "Read file empty, 0 lines")
	f.returns(read(), input{"path": ".", "offset": 2}, "Read directory ., entries 2-3\ndir/\nempty")
	f.fails(read(), input{"path": "a", "offset": 4}, "which has 3 lines")
	f.fails(read(), input{"path": "missing.txt"}, "File not found: missing.txt")
	if _, metadata := f.ok(read(), input{"path": "a"}); metadata != `{"truncated":false}` {
		t.Errorf("metadata %s", metadata)
	}
}

func TestReadEncodings(t *testing.T) {
	f := newFixture(t, nil)
	for _, content := range []string{"é\nb", "\uFEFFé\r\nb\r\n", inUTF16(utf16LE, "é\r\nb"), inUTF16(utf16BE, "é\nb\n")} {
		f.put("a", content)
		f.returns(read(), input{"path": "a"}, "Read file a, lines 1-2\n1: é\n2: b")
		f.returns(grep(), input{"pattern": "^é$"}, "Found 1 matches\na:\n  Line 1: é\n")
	}
	f.put("a", "caf\xe9\xe8 b")
	f.returns(read(), input{"path": "a"}, "Read file a, lines 1-1\n1: caf\uFFFD b")
	for _, content := range []string{"a\x00b", "\xff\xfe\x00\x00a\x00\x00\x00"} {
		f.put("a", content)
		f.fails(read(), onFile("a"), "binary")
		f.fails(edit(), onFile("a"), "binary")
	}
}

func TestReadPagesCoverTheFile(t *testing.T) {
	var content, want, got strings.Builder
	for i := 1; i <= 300; i++ {
		line := strings.Repeat("é", i%40)
		fmt.Fprintln(&content, line)
		fmt.Fprintf(&want, "%d: %s\n", i, line)
	}
	f := newFixture(t, map[string]string{"a": content.String()})
	f.MaxOutput = 700
	for offset, more := 1, true; more; {
		text, _ := f.ok(read(), input{"path": "a", "offset": offset})
		_, text, _ = strings.Cut(text, "\n")
		text, next, found := strings.Cut(text, "\n[Output truncated. Continue reading with offset: ")
		got.WriteString(text + "\n")
		_, _ = fmt.Sscan(strings.TrimSuffix(next, "]"), &offset)
		more = found
	}
	if got.String() != want.String() {
		t.Errorf("got:\n%s", got.String())
	}
}

func TestACutLineShowsNoPartOfASecret(t *testing.T) {
	half := len(testSecret) / 2
	f := newFixture(t, map[string]string{
		"end":   "needle" + strings.Repeat("x", maxShownLine-len("needle")-half) + testSecret + strings.Repeat("x", 100),
		"start": strings.Repeat("x", maxShownLine) + testSecret + strings.Repeat("x", maxShownLine/4-half) + "needle",
	})
	shown, _ := f.ok(read(), input{"path": "end"})
	found, _ := f.ok(grep(), input{"pattern": "needle"})
	for _, part := range []string{testSecret[:half], testSecret[len(testSecret)-half:]} {
		if strings.Contains(shown+found, part) {
			t.Errorf("the results show %q", part)
		}
	}
}

func TestHugeFiles(t *testing.T) {
	f := newFixture(t, map[string]string{"a": strings.Repeat("€", binaryProbeBytes)})
	file, err := os.OpenFile(f.at("a"), os.O_WRONLY, 0)
	f.must(err)
	_, err = file.WriteAt([]byte("\nneedle"), 64<<20) // Sparse: one line of 64 MiB.
	f.must(err)
	f.must(file.Close())
	bytes := allocated(func() {
		f.returns(read(), input{"path": "a"}, "Read file a, lines 1-2\n1: "+strings.Repeat("€", maxShownLine/3)+cutMark+"\n2: needle")
		f.returns(grep(), input{"pattern": "needle"},
			"Found 1 matches\na:\n  Line 2: needle\n\n(1 files or directories were unreadable, or too large to search in full.)")
		f.fails(edit(), onFile("a"), "up to 8 MiB")
		f.MaxOutput = 500
		f.ok(read(), input{"path": "a"})
	})
	if bytes > 16<<20 {
		t.Errorf("allocated %d bytes", bytes)
	}
}

func BenchmarkRead(b *testing.B) {
	f := newFixture(b, map[string]string{"a": strings.Repeat("some line of text\n", 20)})
	tool, in := read(), []byte(`{"path":"a"}`)
	b.ReportAllocs()
	for b.Loop() {
		plan, err := tool.Plan(f.Env, in)
		f.must(err)
		_, err = plan.Run(b.Context())
		f.must(err)
	}
}

package tool

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/internal/tool/match"
)

const (
	utf16LE = unicode.LittleEndian
	utf16BE = unicode.BigEndian
)

func inUTF16(order unicode.Endianness, text string) string {
	raw, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return raw
}

func replacing(old, new string) input { return input{"path": "a", "oldString": old, "newString": new} }

func replacingAll(old, new string) input {
	return input{"path": "a", "oldString": old, "newString": new, "replaceAll": true}
}

func TestEditKeepsEveryOtherByte(t *testing.T) {
	f := newFixture(t, nil)
	for name, tc := range map[string]struct{ file, old, new, want string }{
		"BOM and CRLF":      {"\uFEFFa\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", "\uFEFFa\r\nx\r\ny\r\nc\r\n"},
		"first line":        {"a\r\nb", "a", "x\ny", "x\r\ny\r\nb"},
		"last line":         {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		"model sends CRLF":  {"a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n"},
		"mixed, changed":    {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "w\nx\ny\nz", "w\r\nx\ny\r\nz\n"},
		"mixed, deleted":    {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nc\nd", "a\r\nc\r\nd\n"},
		"mixed, inserted":   {"a\nb\r\nc\n", "a\nb\nc\n", "z\na\nb\nc\n", "z\na\nb\r\nc\n"},
		"lone CR":           {"a\rb\r\r\nc", "c", "d", "a\rb\r\r\nd"},
		"no final newline":  {"a\nb", "b", "", "a\n"},
		"Latin-1":           {"caf\xe9 \x81\n\xfc\n", "caf\uFFFD ", "th\uFFFD ", "th\xe9 \x81\n\xfc\n"},
		"invalid context":   {"\xe9\xe8 a\r\n\xfc\nb", "\uFFFD a\n\uFFFD\nb", "\uFFFD x\n\uFFFD\ny", "\xe9\xe8 x\r\n\xfc\ny"},
		"stray byte":        {"é é \xff x\n", "é \uFFFD x", "é \uFFFD y", "é é \xff y\n"},
		"stray byte mended": {"\uFEFFé \xff\xff x", "\uFFFD", "?", "\uFEFFé ? x"},
		"a real U+FFFD":     {"\uFFFD x", "x", "é\uFFFD", "\uFFFD é\uFFFD"},
		"shared lead byte":  {"é", "é", "è", "è"},
		"shared trail byte": {"é", "é", "ũ", "ũ"},
		"UTF-16LE":          {inUTF16(utf16LE, "😀a\r\nb"), "a\nb", "é\n😁\n", inUTF16(utf16LE, "😀é\r\n😁\r\n")},
		"UTF-16BE":          {inUTF16(utf16BE, "a\nb\n"), "b", "c", inUTF16(utf16BE, "a\nc\n")},
		"broken UTF-16":     {"\xff\xfe\x00\xd8a\x00!", "a", "b", "\xff\xfe\x00\xd8b\x00!"},
		"loose, with CRLF":  {"\uFEFF“a” \r\nb\t\r\n", "\"a\"\nb", "\"x\"\ny\nb", "\uFEFF“x” \r\ny\r\nb\t\r\n"},
		"loose, in UTF-16":  {inUTF16(utf16LE, "it’s a \r\nb"), "it's a\n", "it's c\n", inUTF16(utf16LE, "it’s c \r\nb")},
		"loose, in Latin-1": {"\xe9 a \nb\n", "\uFFFD a\nb", "\uFFFD x\nb", "\xe9 x \nb\n"},
		"CRLF to LF":        {"a\r\nb\r\nc\r\n", "a\r\nb\r\n", "a\nb\n", "a\nb\nc\r\n"},
		"LF to CRLF":        {inUTF16(utf16LE, "a\r\nb\n"), "b\n", "b\r\n", inUTF16(utf16LE, "a\r\nb\r\n")},
		"a CR removed":      {"#!/bin/sh\r\na\n", "sh\r", "sh", "#!/bin/sh\na\n"},
		"dollars":           {"a", "a", "$0 $&", "$0 $&"},
	} {
		f.put("a", tc.file)
		f.returns(edit(), replacing(tc.old, tc.new), "Edited a (1 replacement)")
		if got := f.get("a"); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
	f.put("a", "x\r\nx\nx")
	f.returns(edit(), replacingAll("x", "xx"), "Edited a (3 replacements)")
	if got := f.get("a"); got != "xx\r\nxx\nxx" {
		t.Errorf("replaceAll: got %q", got)
	}
}

func TestEditRefusals(t *testing.T) {
	const content = "hello aaa caf\xe9\n"
	f := newFixture(t, map[string]string{"a": content})
	f.fails(edit(), replacing("absent", "x"), "Could not find oldString in a.")
	f.fails(edit(), replacing("l", "x"), "Found 2 matches")
	f.fails(edit(), replacing("aa", "x"), "Found 2 matches")
	f.fails(edit(), replacing("", "x"), "oldString is empty")
	f.fails(edit(), replacing("h", "h"), "nothing to change")
	f.fails(edit(), replacing("h", "日"), "writing '日' could corrupt it")
	f.fails(edit(), replacing("caf\uFFFD", "\uFFFD bar"), "bytes that cannot be decoded")
	f.fails(write(), input{"path": "a", "content": "bye caf\uFFFD\n"}, "bytes that cannot be decoded")
	f.fails(edit(), replacingAll("l", strings.Repeat("x", maxFileBytes/2)), "up to 8 MiB")
	f.fails(edit(), onFile("missing"), "File not found: missing")
	f.fails(edit(), onFile("."), "is a directory")
	if got := f.get("a"); got != content {
		t.Errorf("a refused edit left %.100q", got)
	}
}

func TestEditOfWhatCannotBeSeen(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "\uFEFFa\r\nb\n"})
	f.fails(edit(), replacing("a\nb", "a\r\nb"), "it must have those of the file")
	f.fails(edit(), replacingAll("\n", "\r\n"), "a second CR")
	f.fails(edit(), replacing("\uFEFFa", "a"), "keeps a byte order mark")
	plan, err := f.plan(edit(), replacingAll("\r\n", "\n"))
	f.must(err)
	var p session.Preview
	_, err = plan.Preview(t.Context(), &p)
	f.must(err)
	if !strings.HasSuffix(p.Files[0].Patch, "\n-a\r\n+a\n b\n") {
		t.Errorf("an approval shows %q", p.Files[0].Patch)
	}
}

func TestEditExplainsAMiss(t *testing.T) {
	const content = "func a() {\n\treturn theFirstValue\n}\n\nfunc b() {\n\treturn “second”\n}\n"
	f := newFixture(t, map[string]string{"a": content})
	spaced := replacing("func a() {\n    return theFirstValue", "x")
	f.fails(edit(), spaced, "The closest lines are:\n1: func a() {\n2: \treturn theFirstValue\n"+
		"Line 2 is indented with 1 tab, but oldString has 4 spaces.")
	f.fails(edit(), replacing("return", "x"), "Found 2 matches for oldString, on lines 2, 6, but")
	f.fails(edit(), replacing("return theOldValue", "return theFirstValue"), "may have been made")
	f.fails(edit(), replacing(`"second"`, "“second”"), "already has newString, on line 6")
	f.fails(edit(), replacing("SELECT 1", "x"), "No lines are like it")
	if got := f.get("a"); got != content {
		t.Errorf("a refused edit left %q", got)
	}
	f.rules("ask read a")
	if _, err := f.call(t.Context(), edit(), spaced); err == nil || strings.Contains(err.Error(), "theFirstValue") {
		t.Errorf("a file that needs approval to be read gave: %v", err)
	}
}

func TestEditPreviewShowsWhatIsWritten(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "say “a” \nend\n"})
	plan, err := f.plan(edit(), replacing("say \"a\"\nend", "say \"b\"\nend"))
	f.must(err)
	var p session.Preview
	_, err = plan.Preview(t.Context(), &p)
	f.must(err)
	_, err = plan.Run(t.Context())
	f.must(err)
	if !strings.HasSuffix(p.Files[0].Patch, "\n-say “a” \n+say “b” \n end\n") || f.get("a") != "say “b” \nend\n" {
		t.Errorf("shown %q, written %q", p.Files[0].Patch, f.get("a"))
	}
}

func TestEditDiff(t *testing.T) {
	f := newFixture(t, nil)
	diff := func(content string, in input) (session.FileDiff, bool) {
		f.put("a", content)
		_, raw := f.ok(edit(), in)
		var m editMetadata
		f.must(json.Unmarshal([]byte(raw), &m))
		if len(raw) > maxMetadata {
			t.Errorf("%d bytes of metadata", len(raw))
		}
		return m.Files[0], m.Truncated
	}
	head := "Index: a\n" + strings.Repeat("=", 67) + "\n--- a\n+++ a\n"
	got, cut := diff("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n", replacing("6", "x\ny"))
	want := session.FileDiff{File: "a", Patch: head + "@@ -3,7 +3,8 @@\n 3\n 4\n 5\n-6\n+x\n+y\n 7\n 8\n 9\n", Status: "modified", Additions: 2, Deletions: 1}
	if got != want || cut {
		t.Errorf("got %+v, cut %v, want %+v", got, cut, want)
	}
	var long strings.Builder
	for i := range 3000 {
		fmt.Fprintln(&long, "line", i)
	}
	got, _ = diff(long.String(), replacingAll("7\n", "x\n"))
	if got.Additions != 300 || got.Deletions != 300 {
		t.Errorf("300 of 3,000 lines: +%d -%d", got.Additions, got.Deletions)
	}
	for _, n := range []int{40, 400} {
		got, cut = diff(strings.Repeat(strings.Repeat("<", 1000)+"\nx\n", n), replacingAll("x", "y"))
		if !cut || got.Patch != head || got.Additions != n || got.Deletions != n {
			t.Errorf("%d changes: got %.200v, cut %v", n, got, cut)
		}
	}
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	const editors = 32
	var content string
	for i := range editors {
		content += fmt.Sprintf("<%d>", i)
	}
	f := newFixture(t, map[string]string{"a": content})
	f.link("link", "a")
	var wg sync.WaitGroup
	for i := range editors {
		wg.Go(func() {
			in := replacing(fmt.Sprintf("<%d>", i), "x")
			in["path"] = []string{"a", "link"}[i%2]
			if _, err := f.call(t.Context(), edit(), in); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got := f.get("a"); got != strings.Repeat("x", editors) {
		t.Errorf("got %q", got)
	}
}

func FuzzReplace(f *testing.F) {
	f.Add([]byte("\uFEFFa\r\nb\nc\xff"), "a\nb", "b\na\n")
	f.Add([]byte(inUTF16(utf16BE, "é\r\nè")), "é\n", "😀")
	f.Fuzz(func(t *testing.T, raw []byte, old, new string) {
		old, new = cleanText(old), cleanText(new)
		doc, err := newDocument(raw)
		if err != nil || old == "" || !strings.Contains(doc.text, old) {
			return
		}
		found := match.Find(doc.text, old)
		if same, err := doc.apply(t.Context(), found.Edits(old)); err != nil || string(same) != string(raw) {
			t.Fatalf("replacing %q with itself gave %q, %v", old, same, err)
		}
		// Malformed bytes or a lone CR can join with their new neighbours.
		want := strings.ReplaceAll(doc.text, old, new)
		plain := text.Valid(raw) && !strings.ContainsAny(want, "\r\uFEFF")
		got, err := doc.apply(t.Context(), found.Edits(new))
		if err == nil && plain && strings.ReplaceAll(text.Decode(got), "\r\n", "\n") != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

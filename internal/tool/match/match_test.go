package match

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// replace applies the edits. Slicing panics if they are out of order or out of the text.
func replace(m *Matches, new string) string {
	var b strings.Builder
	at := 0
	for e := range m.Edits(new) {
		b.WriteString(m.text[at:e.Start] + e.New)
		at = e.End
	}
	return b.String() + m.text[at:]
}

func TestLooseMatches(t *testing.T) {
	for name, tc := range map[string]struct{ text, old, new, want string }{
		"trailing blanks stay":        {"a  \nb\t\nc \n", "a\nb\nc", "a\nx\nc", "a  \nx\t\nc \n"},
		"trailing blanks of old":      {"a\nb\n", "a \nb ", "a \nc ", "a\nc\n"},
		"trailing blanks removed":     {"a \nb\n", "a   \nb", "a\nb", "a\nb\n"},
		"a trailing blank gets a use": {"a\nb\n", "a \nb", "a x\nb", "a x\nb\n"},
		"a blank joins two lines":     {"a\nb c\n", "a \nb", "a ", "a  c\n"},
		"new brings trailing blanks":  {"a  \nb\n", "a\nb", "a  \nc", "a  \nc\n"},
		"brackets alone":              {"\t} \n}\n", "\t}\n}", "}", "}\n"},
		"a line grows":                {"a \nb\n", "a\nb", "a;\nb", "a; \nb\n"},
		"a line is added":             {"a \nb \n", "a\nb", "a\nb\nc", "a \nb \nc\n"},
		"a line is deleted":           {"a \nb \nc \n", "a\nb\nc", "a\nc", "a \nc \n"},
		"lines are joined":            {"a  \nb\n", "a\nb", "a b", "a b\n"},
		"a blank line is deleted":     {"a\n  \nb\n", "a\n\nb", "a\nb", "a\nb\n"},
		"a blank line is filled":      {"a\n  \nb\n", "a\n\nb", "a\nx\nb", "a\nx\nb\n"},
		"before a blank line":         {"a\n  \nb\n", "a\n\nb", "a\nx\n\nb", "a\nx\n  \nb\n"},
		"a blank inside the line":     {"“a” b\n", `"a" `, `"a"`, "“a”b\n"},
		"between two changes":         {"f(“a”, 1–2)\n", `f("a", 1-2)`, `g("a", 1-3)`, "g(“a”, 1–3)\n"},
		"no-break space":              {"10\u00a0km\n", "10 km", "12 km", "12\u00a0km\n"},
		"a blank between new words":   {"aa\u00a0bb\n", "aa bb", "cc dd", "cc dd\n"},
		"curly in old":                {"it's a\n", "it’s a", "it’s b", "it's b\n"},
		"zero width":                  {"a\u200bb c\n", "ab c", "ab d", "a\u200bb d\n"},
		"a byte order mark in old":    {"a b\n", "\ufeffa b", "\ufeffa c", "a c\n"},
		"decomposed":                  {"cafe\u0301 a\n", "café", "cafés", "cafe\u0301s a\n"},
		"composed":                    {"한 a\n", "\u1112\u1161\u11ab a", "\u1112\u1161\u11ab b", "한 b\n"},
		"an emoji's selector":         {"⚠\ufe0f a\n", "⚠ a", "a", "a\n"},
		"ellipsis":                    {"a… b\n", "a... b", "a. b", "a. b\n"},
		"no final newline":            {"a\nb", "b\n", "c\n", "a\nc"},
		"added at the very end":       {"a\nb", "b\n", "b\nc\n", "a\nb\nc"},
		"bare CR":                     {"a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r"},
		"the exact match wins":        {"a \nb\na\nb\n", "a\nb", "x", "a \nb\nx\n"},
	} {
		m := Find(tc.text, tc.old)
		if got := replace(m, tc.new); got != tc.want || m.Count != 1 || m.Ambiguous {
			t.Errorf("%s: %d matches gave %q, want %q", name, m.Count, got, tc.want)
		}
	}
}

func TestVisibleDifferencesNeverMatch(t *testing.T) {
	for _, tc := range [][2]string{
		{"\ta\n", "    a"}, {"a\n  b\n", "a\nb"}, {"a  b\n", "a b"}, {"A\n", "a"}, {"a\n\nb\n", "a\nb"},
		{"’ab\n", "'a "}, {"’e\u0301\n", "'e"}, {"’q\u0301\n", "'q"}, {"a…\n", "a.."}, {"x²\n", "x2"},
		{"a\nb\n", " \n"}, {"a\n", "\u200b"}, {"'a'\n", `"a"`}, {"", "a\n"},
	} {
		if m := Find(tc[0], tc[1]); m.Count != 0 {
			t.Errorf("%q matches in %q", tc[1], tc[0])
		}
	}
}

func TestPunctuationAloneMustMatchExactly(t *testing.T) {
	for _, tc := range [][2]string{
		{"a - b\n", "—"}, {"a - b\n", " — "}, {"f(a...)\n", "…)"}, {"“a”\n", `"`}, {"a : b\n", "\u00a0:"},
	} {
		if m := Find(tc[0], tc[1]); m.Count != 0 {
			t.Errorf("%q matches in %q", tc[1], tc[0])
		}
	}
}

func TestAmbiguousMatches(t *testing.T) {
	for _, tc := range []struct {
		text, old string
		lines     []int
	}{
		{"a\nb\na a\n", "a", []int{1, 3}},
		{"x\naaa\n", "aa", []int{2}},
		{"a \nb\nx\na\t\nb\n", "a\nb", []int{1, 4}},
		{"a’a’a\n", "a'a", []int{1}},
		{strings.Repeat("a\n", 50), "a", []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}},
	} {
		if m := Find(tc.text, tc.old); !m.Ambiguous || !slices.Equal(m.Lines, tc.lines) {
			t.Errorf("%q in %q: ambiguous %v, lines %v", tc.old, tc.text, m.Ambiguous, m.Lines)
		}
	}
}

func TestASearchThatRepeatsItselfGivesUp(t *testing.T) {
	text := strings.Repeat("a", 1<<18) + "\n"
	if m := Find(text, text[:1<<17]+" "); m.Count != 0 {
		t.Errorf("%d matches, so every candidate was compared", m.Count)
	}
}

// spellings lists ways to write what a model takes for the first of them.
var spellings = [][]string{
	{"a"}, {"bc"}, {"("}, {"\tx"}, {" y", "\u00a0y", "\u202fy"}, {"'", "’", "‘"}, {`"`, "“", "”"}, {"-", "–", "−"},
	{"é", "e\u0301"}, {"zw", "z\u200bw"}, {"...!", "…!"}, {"\n", " \n", "\t \n", "\u00a0\n"},
}

// drawText returns one text in two spellings.
func drawText(t *rapid.T, label string) (typed, stored string) {
	for _, forms := range rapid.SliceOfN(rapid.SampledFrom(spellings), 0, 12).Draw(t, label) {
		typed += rapid.SampledFrom(forms).Draw(t, "typed")
		stored += rapid.SampledFrom(forms).Draw(t, "stored")
	}
	return typed, stored
}

func TestContextKeepsTheFilesOwnCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, before := drawText(t, "before")
		typedA, storedA := drawText(t, "first")
		typedB, storedB := drawText(t, "between")
		_, after := drawText(t, "after")
		file := func(one, two string) string {
			return before + "<" + storedA + one + storedB + "|" + two + ">" + after
		}
		typed := func(one, two string) string { return "<" + typedA + one + typedB + "|" + two + ">" }
		m := Find(file("[1]", "2"), typed("[1]", "2"))
		if got, want := replace(m, typed("[3]", "4")), file("[3]", "4"); got != want || m.Ambiguous {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestAnEditLooksAsTheModelMeantIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, stored := drawText(t, "old")
		new, _ := drawText(t, "new")
		_, after := drawText(t, "after")
		const before = "it’s \n"
		m := Find(before+"x<"+stored+"|"+after+"\n", "x<"+old)
		got := replace(m, "x<"+new)
		if want := before + "x<" + new + "|" + after + "\n"; Fold(got) != Fold(want) {
			t.Fatalf("got %q, want the look of %q", got, want)
		}
		if !strings.HasPrefix(got, before) || !strings.HasSuffix(got, "|"+after+"\n") {
			t.Fatalf("the text around the match has changed: %q", got)
		}
	})
}

func TestAnExactMatchIsAPlainReplacement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typed, stored := drawText(t, "old")
		new, _ := drawText(t, "new")
		old := typed + "a"
		text := stored + "a" + old + stored + "a"
		if got, want := replace(Find(text, old), new), strings.ReplaceAll(text, old, new); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestClosest(t *testing.T) {
	const text = "package a\n\nfunc total(items []int) int {\n\tsum := 0\n\tfor _, n := range items {\n\t\tsum += n\n\t}\n\treturn sum\n}\n"
	for _, tc := range []struct {
		old          string
		first, lines int
		want         string
	}{
		{"    sum := 0\n    for _, n := range items {", 4, 2, "Line 4 is indented with 1 tab, but oldString has 4 spaces."},
		{"range items {\n\t\tsum -= n\n\t}", 5, 3, `Line 6 differs: the file has "sum += n" where oldString has "sum -= n".`},
		{"sum:=0", 4, 1, "Line 4 differs in its spaces or tabs"},
		{"func Total(items []int) int {", 3, 1, "Line 3 differs in case"},
		{"8: \treturn sum\n9: }", 8, 2, "Line 8 does not begin with a line number"},
		{"\treturn sum\n}\n// more", 8, 2, "past the end of the file"},
		{"// more\npackage a", 1, 1, "before the start of the file"},
	} {
		miss, _ := Closest(text, tc.old)
		if miss.First != tc.first || len(miss.Lines) != tc.lines || !strings.Contains(miss.Difference, tc.want) {
			t.Errorf("%q: got %+v, want %q", tc.old, miss, tc.want)
		}
	}
	if miss, ok := Closest(text, "SELECT * FROM books"); ok {
		t.Errorf("unlike text gave %+v", miss)
	}
}

func TestClosestAmongLinesThatAreAllAlike(t *testing.T) {
	var b strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&b, "entry %d is here\n", i+1)
	}
	text := b.String()
	if miss, _ := Closest(text, "entry  1000 is here"); miss.First != 1000 {
		t.Errorf("got %+v", miss)
	}
	if miss, _ := Closest(text, "entry  1111 is"); miss.First != 1111 {
		t.Errorf("got %+v", miss)
	}
	old := text[strings.Index(text, "entry 3000 "):strings.Index(text, "entry 3100 ")]
	miss, _ := Closest(text, strings.Replace(old, "3060 is", "3060 was", 1))
	if len(miss.Lines) != maxShownLines || miss.Lines[3060-miss.First] != "entry 3060 is here" {
		t.Errorf("got %+v", miss)
	}
}

func FuzzFind(f *testing.F) {
	f.Add("a \n“b”\u200b…\ne\u0301", "a\n\"b\"...\né\n", "a\n\"c\". \n")
	f.Add("a\u00a0 b\r", "a  ", "\u0301 ")
	f.Fuzz(func(t *testing.T, text, old, new string) {
		if old == "" || !utf8.ValidString(text) || !utf8.ValidString(old) || !utf8.ValidString(new) {
			return
		}
		m := Find(text, old)
		if m.Count == 0 {
			Closest(text, old)
			return
		}
		if got := replace(m, old); got != text {
			t.Fatalf("no change gave %q", got)
		}
		if got := replace(m, new); !utf8.ValidString(got) {
			t.Fatalf("a character was cut: %q", got)
		}
	})
}

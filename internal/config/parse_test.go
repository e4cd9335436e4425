package config

import (
	"encoding/binary"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestSpellings(t *testing.T) {
	const text = "// It's {file:missing}, \"\n{ /* [\n */ \"instructions\": [\"é🎭//x/*y*/\",],\n\"odd\": 1,} // end"
	for name, spelling := range map[string]string{
		"plain":             text,
		"BOM":               "\ufeff" + text,
		"CRLF":              strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(text, "\n", "\r"),
		"no-break spaces":   strings.ReplaceAll(text, " ", "\u00a0"),
		"Latin-1 comment":   text + " caf\xe9",
		"separator comment": text + "\u2028 more",
		"UTF-16LE":          inUTF16(binary.LittleEndian, "\ufeff"+text),
		"UTF-16BE":          inUTF16(binary.BigEndian, "\ufeff"+text),
	} {
		t.Run(name, func(t *testing.T) {
			s := source(t, spelling, nil)
			c := load(t, s)
			equal(t, c.Instructions, []string{"é🎭//x/*y*/"})
			equal(t, c.Warnings, []string{s.File + ":4: odd: ignored: Troupe does not act on this key"})
		})
	}
	for _, empty := range []string{"", " \r\n", "\ufeff", "\xff\xfe", "// nothing", "/* */", "{}"} {
		equal(t, load(t, source(t, empty, nil)).Limits.Steps, 1000)
	}
}

func TestAnEncodingWithoutAMarkIsRefused(t *testing.T) {
	for _, data := range []string{
		inUTF16(binary.LittleEndian, "{}"),
		inUTF16(binary.BigEndian, "{}"),
		"\xff\xfe\x00\x00{\x00\x00\x00}\x00\x00\x00", // UTF-32
		"{\"model\": \"caf\xe9\"}",
	} {
		if _, err := parse("c.json", []byte(data)); err == nil || !strings.Contains(err.Error(), "save the file as UTF-8") {
			t.Errorf("config %q: got %v", data, err)
		}
	}
	for data, want := range map[string]string{
		"---\ndescription: caf\xe9\n---\n":          ".md:2: the text is not UTF-8",
		inUTF16(binary.LittleEndian, "---\n---\nx"): ".md: the text is not UTF-8",
	} {
		if _, err := readAgent(t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("agent %q: got %v, want %q", data, err, want)
		}
	}
}

func TestReferences(t *testing.T) {
	const awkward = "a\"b\\c\n\t$1 $& {env:OTHER} {file:missing} // \", \"shell\": \"x"
	home := t.TempDir()
	write(t, home, "home.txt", inUTF16(binary.LittleEndian, "\ufeffhome\r\n"))
	s := source(t, `{
		"instructions": ["<{env:X}>", "{file:sub/a b.txt}", "{file:~/home.txt}", "{file:{env:HOME}/home.txt}", {env:X}],
		"limits": {"steps": {env:N}, "repeats": "{env:N}", "inbox_items": {file:n}},
		"model": "ollama/m",
		"providers": {"ollama": {"compatibility": {"streamUsage": {env:NO}}, "body": {"n": {env:N}, "s": "{env:N}"}}}
	}`, env{"X": awkward, "OTHER": "twice", "HOME": home, "N": "12", "NO": "false"})
	write(t, filepath.Dir(s.File), "sub/a b.txt", awkward+"\n")
	write(t, filepath.Dir(s.File), "n", "3\n")
	c := load(t, s)
	equal(t, c.Instructions, []string{"<" + awkward + ">", awkward, "home", "home", awkward})
	equal(t, []int{c.Limits.Steps, c.Limits.Repeats, c.Limits.InboxItems}, []int{12, 12, 3})
	equal(t, c.Shell.Path, "")
	e := endpoint(t, c, "ollama/m")
	equal(t, e.NoStreamUsage, true)
	equal(t, e.Body, map[string]json.RawMessage{"n": []byte(`12`), "s": []byte(`"12"`)})
}

func TestLimitsOnTheConfig(t *testing.T) {
	nested := func(depth int) string {
		return `{"a": ` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	full := strings.Repeat(" ", maxBytes)
	load(t, source(t, nested(maxDepth), nil))
	load(t, source(t, full, nil))

	for text, want := range map[string]string{
		nested(maxDepth + 1):        "nested deeper than the limit of 64",
		full + " ":                  "troupe.json: larger than the limit of 1 MiB",
		`{"shell": "{file:large}"}`: `shell: cannot read "large": larger than the limit of 1 MiB`,
		`{"shell": "` + strings.Repeat("{env:X}", 17) + `"}`: "shell: references add more than the limit of 16 MiB",
		"\n[]":               "troupe.json:2: a config must be an object",
		"{}\n{}":             "troupe.json:2: invalid character",
		"{\n\"limits\": {\n": "troupe.json:2: limits: the text ends early",
	} {
		s := source(t, text, env{"X": full})
		write(t, filepath.Dir(s.File), "large", full+" ")
		_, err := Load(s)
		wantError(t, err, want)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(layered)
	f.Add(`{"permissions": [{"action": "shell", "resource": {env:X}, "effect": "deny"}], /* */ "shell": {}} //`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") {
			t.Skip("would read outside the test's folder")
		}
		c, err := Load(Source{Inline: text, Getenv: env{"X": "1"}.get})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "inline config:") {
				t.Fatalf("the error names no place: %v", err)
			}
		} else if e, err := c.Endpoint(c.Model()); err == nil && checkURL(e.BaseURL) != nil {
			t.Fatalf("an endpoint has the address %q", e.BaseURL)
		}
	})
}

// A rule with such bytes would match nothing, and so deny nothing.
func TestAnIncludedFileInLatin1IsRefused(t *testing.T) {
	s := source(t, `{"permissions": [{"action": "edit", "resource": "{file:rule}", "effect": "deny"}]}`, nil)
	write(t, filepath.Dir(s.File), "rule", "caf\xe9/*")
	_, err := Load(s)
	wantError(t, err, `cannot read "rule": the text is not UTF-8`)
}

package text

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyAByteOrderMarkChoosesTheEncoding(t *testing.T) {
	for name, c := range map[string]struct {
		data, want string
		valid      bool
	}{
		"empty":             {"", "", true},
		"UTF-8":             {"é\r\n", "é\r\n", true},
		"UTF-8 with a mark": {"\uFEFFé", "é", true},
		"a real U+FFFD":     {"\xff\xfe\xfd\xff", "\uFFFD", true},
		"UTF-16LE":          {"\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é😀", true},
		"UTF-16BE":          {"\xfe\xff\x00\xe9\xd8\x3d\xde\x00", "é😀", true},
		"only a mark":       {"\xff\xfe", "", true},
		"UTF-16, no mark":   {"a\x00b\x00", "a\x00b\x00", true},
		"Latin-1":           {"caf\xe9", "caf\xe9", false},
		"a lone surrogate":  {"\xff\xfe\x00\xd8a\x00", "\uFFFDa", false},
		"half a unit":       {"\xff\xfea\x00b", "a\uFFFD", false},
	} {
		if got := Decode([]byte(c.data)); got != c.want {
			t.Errorf("%s: Decode = %q, want %q", name, got, c.want)
		}
		got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(c.data))))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: NewReader gave %q, %v, want %q", name, got, err, c.want)
		}
		if got := Valid([]byte(c.data)); got != c.valid {
			t.Errorf("%s: Valid = %v", name, got)
		}
	}
}

func TestASplicerKeepsEveryOtherByte(t *testing.T) {
	for data, want := range map[string]string{
		"\xffx\xe9":                         "\xffé\xe9",
		"\uFEFFx\r\n":                       "\uFEFFé\r\n",
		"\xff\xfe\x00\xd8x\x00!":            "\xff\xfe\x00\xd8\xe9\x00!",
		"\xfe\xff\xd8\x3d\xde\x00\x00x\xdc": "\xfe\xff\xd8\x3d\xde\x00\x00\xe9\xdc",
	} {
		s := NewSplicer([]byte(data))
		s.Keep(strings.Index(Decode([]byte(data)), "x"))
		s.Drop(len("x"))
		s.Insert("é")
		size := s.Len()
		if got := string(s.Finish()); got != want || size != len(want) {
			t.Errorf("%q: got %q with a Len of %d, want %q", data, got, size, want)
		}
	}
}

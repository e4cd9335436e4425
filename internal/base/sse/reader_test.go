package sse

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// pieces reads from r in sizes that cycle through sizes.
type pieces struct {
	r     io.Reader
	sizes []byte
	n     int
}

func (p *pieces) Read(b []byte) (int, error) {
	p.n++
	return p.r.Read(b[:min(len(b), 1+int(p.sizes[p.n%len(p.sizes)]))])
}

// readAll lists the events, then the error and the leftover.
func readAll(src io.Reader, limit int) []string {
	var got []string
	for r := NewReader(src, limit); ; {
		e, err := r.Next()
		if err != nil {
			return append(got, err.Error()+"|"+string(r.Leftover()))
		}
		got = append(got, fmt.Sprintf("%s|%s|%s", e.ID, e.Type, e.Data))
	}
}

const testLimit = 20

var streams = []struct {
	name, in string
	want     []string
}{
	{"LF", "data: a\n\ndata: b\n\n", []string{"||a", "||b", "EOF|"}},
	{"CR", "data: a\r\rdata: b\r\r", []string{"||a", "||b", "EOF|"}},
	{"CRLF", "data: a\r\ndata: b\r\n\r\n", []string{"||a\nb", "EOF|"}},
	{"mixed endings", "data: a\n\rdata: b\r\n\n", []string{"||a", "||b", "EOF|"}},
	{"BOM only at the start", "\uFEFFdata: a\n\n\uFEFFdata: b\n\n", []string{"||a", "EOF|\uFEFFdata: b\n"}},
	{"one space is dropped", "data:a\ndata:  b: c\n\n", []string{"||a\n b: c", "EOF|"}},
	{"empty data", "data\n\ndata:\ndata\n\n", []string{"||", "||\n", "EOF|"}},
	{"comments", ": hi\n\n:\ndata: a\n: mid\nretry: 5\ndata: b\n\n", []string{"||a\nb", "EOF|"}},
	{"id lasts and type does not", "data: a\nid: 1\nevent: x\n\ndata: b\n\nid\ndata: c\n\n", []string{"1|x|a", "1||b", "||c", "EOF|"}},
	{"id with NUL", "id: 1\nid: \x00\ndata: a\n\n", []string{"1||a", "EOF|"}},
	{"type without data", "event: x\n\ndata: a\n\n", []string{"||a", "EOF|"}},
	{"unfinished event", "data: a\n\ndata: b", []string{"||a", "EOF|b\n"}},
	{"not a stream", "{\n\"a\": 1\n}", []string{"EOF|{\n\"a\": 1\n}\n"}},
	{"leftover is bounded", strings.Repeat("junk\n", 9), []string{"EOF|" + strings.Repeat("junk\n", 4)}},
	{"line at the limit", "data: 12345678901234\n\n", []string{"||12345678901234", "EOF|"}},
	{"line over the limit", "data: 123456789012345\n\n", []string{ErrTooLong.Error() + "|"}},
	{"data over the limit", "data: 1234567890\ndata: 1234567890\n\ndata: a\n\n", []string{ErrTooLong.Error() + "|"}},
}

func TestSpellings(t *testing.T) {
	for _, tc := range streams {
		t.Run(tc.name, func(t *testing.T) {
			for cut := range len(tc.in) + 1 {
				src := io.MultiReader(strings.NewReader(tc.in[:cut]), strings.NewReader(tc.in[cut:]))
				if got := readAll(src, testLimit); !slices.Equal(got, tc.want) {
					t.Fatalf("split at %d: got %q, want %q", cut, got, tc.want)
				}
			}
		})
	}
}

func TestReadErrorFollowsTheEventsBeforeIt(t *testing.T) {
	src := iotest.DataErrReader(io.MultiReader(strings.NewReader("data: a\n\n"), iotest.ErrReader(errors.New("reset"))))
	if got, want := readAll(src, testLimit), []string{"||a", "reset|"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBuffersGrowAndShrink(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	r := NewReader(io.MultiReader(strings.NewReader("data: "+big+"\n\n"), strings.NewReader("data: a\n\n")), 2<<20)
	for _, want := range []string{big, "a"} {
		if e, err := r.Next(); err != nil || string(e.Data) != want {
			t.Fatalf("got %d bytes and %v, want %d", len(e.Data), err, len(want))
		}
	}
	if held := cap(r.buf) + cap(r.data); held > 2*initialBuffer {
		t.Errorf("holds %d bytes after a small event", held)
	}
}

func TestNoAllocationPerEvent(t *testing.T) {
	r := NewReader(strings.NewReader(strings.Repeat(": hi\nid: 12\nevent: delta\ndata: hello\ndata: again\n\n", 200)), 100)
	if allocs := testing.AllocsPerRun(100, func() {
		if _, err := r.Next(); err != nil {
			t.Fatal(err)
		}
	}); allocs != 0 {
		t.Errorf("%v allocations an event", allocs)
	}
}

func FuzzSplit(f *testing.F) {
	for _, tc := range streams {
		f.Add(tc.in, []byte{0}, uint16(testLimit))
	}
	f.Add("data: "+strings.Repeat("x", 3000)+"\r\n\r\n", []byte{200, 3}, uint16(3006))
	f.Fuzz(func(t *testing.T, in string, sizes []byte, limit uint16) {
		want := readAll(strings.NewReader(in), int(limit))
		got := readAll(&pieces{r: strings.NewReader(in), sizes: append(sizes, 0)}, int(limit))
		if !slices.Equal(got, want) {
			t.Errorf("split: %q\nwhole: %q", got, want)
		}
		plain := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(in)
		if got := readAll(strings.NewReader(plain), int(limit)); !slices.Equal(got, want) {
			t.Errorf("with LF: %q\nas given: %q", got, want)
		}
	})
}

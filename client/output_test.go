package client

import (
	"fmt"
	"slices"
	"testing"

	"github.com/troupe/troupe/internal/front/protocol"
)

func TestOutputThatComesAgainIsLeftOut(t *testing.T) {
	s := step{calls: map[string]*call{"c": {called: true}}}
	var got []string
	for _, metadata := range []string{
		`{"shellID":"sh_1"}`,
		`{"shellID":"sh_1","output":"one ","offset":0}`,
		`{"shellID":"sh_1","output":"one","offset":0}`,
		`{"shellID":"sh_1","output":"one two","offset":0}`,
		`{"output":"a plugin's own","offset":50}`,
		`{"shellID":"sh_1","output":"nine","offset":90}`,
	} {
		s.applyOutput(protocol.ToolProgressData{ID: "c", Metadata: []byte(metadata)}, func(e Event) {
			got = append(got, fmt.Sprint(e.Offset, ":", e.Text))
		})
	}
	if want := []string{"0:one ", "4:two", "90:nine"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

package turn

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
)

func cutOff(text string) scripted.Reply {
	return scripted.Reply{Text: []string{text}, OutputLimit: true}
}

func TestACutAnswerIsPrintedWhole(t *testing.T) {
	for name, test := range map[string]struct {
		options Options
		want    string
	}{
		"piped": {Options{}, "One, two, three.\n"},
		"live":  {Options{Display: Display{Live: true}}, "One, two, three.\n"},
		"json":  {Options{Display: Display{JSON: true}}, `"text":"One, two, three."`},
	} {
		s := newStage(t, scripted.InOrder(cutOff("One, t"), cutOff("wo, "), scripted.Say("three.")))
		stdout, _, err := s.run(t.Context(), test.options)
		if err != nil || !strings.Contains(stdout, test.want) || strings.Count(stdout, "One") != 1 {
			t.Errorf("%s: got %q and %v, want %q", name, stdout, err, test.want)
		}
	}
}

func TestAnAnswerThatNeverEndsFailsTheRun(t *testing.T) {
	s := newStage(t, func(*scripted.Request) scripted.Reply { return cutOff("on") })
	stdout, _, err := s.run(t.Context(), Options{})
	if stdout != "onononon\n" || err == nil || !strings.Contains(err.Error(), "output limit") {
		t.Fatalf("got %q and %v", stdout, err)
	}
}

func TestARunSaysThatItsPromptWasShortened(t *testing.T) {
	overflow := scripted.Reply{Status: http.StatusRequestEntityTooLarge}
	s := newStage(t, scripted.InOrder(overflow, scripted.Say("gist"), overflow, scripted.Say("gist"), scripted.Say("Done.")))
	path := filepath.Join(s.dir, "long.txt")
	if err := os.WriteFile(path, []byte(strings.Repeat("word ", 20_000)), 0o600); err != nil {
		t.Fatal(err)
	}
	stdout, stderr, err := s.run(t.Context(), Options{Files: []string{path}})
	if err != nil || stdout != "Done.\n" || strings.Count(stderr, "! The prompts of this turn do not fit") != 1 {
		t.Fatalf("got %q, %q and %v", stdout, stderr, err)
	}
}

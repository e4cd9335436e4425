package tool

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestOnlyItsSessionAndThoseMadeFromItReadKeptOutput(t *testing.T) {
	f := newFixture(t, map[string]string{"../data/password": "a"})
	f.Outputs = newOutputs(f.DataDir).Folder("ses_own", "ses_origin")
	inherited := newOutputs(f.DataDir).Folder("ses_origin").Save("a").Path
	own := f.Outputs.Save("a\n").Path
	f.rules("ask read *", "ask grep *", "deny external_directory *")
	for _, tool := range []Tool{read(), grep()} {
		f.meets(tool, onFile(own), session.Allow)
		f.fails(tool, onFile(newOutputs(f.DataDir).Folder("ses_other").Save("a").Path), "another session")
		f.meets(tool, onFile(inherited), session.Allow)
		f.fails(tool, onFile(inherited+".gone"), "no longer available")
		f.fails(tool, onFile(filepath.Dir(inherited)), "data folder")
		f.fails(tool, onFile(newOutputs(f.outside+"/node").Folder("ses_own").Save("a").Path), "no longer available")
		f.fails(tool, onFile(own+".gone"), "no longer available")
		f.fails(tool, onFile(filepath.Dir(filepath.Dir(own))), "data folder")
	}
	f.returns(grep(), onFile(filepath.Dir(own)), "Found 1 matches\n"+own+":\n  Line 1: a\n")
	f.fails(write(), onFile(own), "data folder")
	f.fails(edit(), onFile(own), "data folder")
	f.must(os.Symlink(f.DataDir+"/password", own+".link"))
	f.fails(read(), onFile(own+".link"), "data folder")
	f.rules("deny read *")
	f.meets(read(), onFile(own), session.Deny)
}

func TestALongLineOfKeptOutputCanBeReadToItsEnd(t *testing.T) {
	f := newFixture(t, nil)
	path := f.Outputs.Save("first\n" + strings.Repeat(`"é 世",`, 200_000) + `"the needle"`).Path
	found, _ := f.ok(grep(), input{"path": path, "pattern": "the needle"})
	var line int
	_, number, _ := strings.Cut(found, "  Line ")
	_, _ = fmt.Sscanf(number, "%d:", &line)
	if got, _ := f.ok(read(), input{"path": path, "offset": line}); !strings.HasSuffix(got, `"the needle"`) {
		t.Errorf("grep gave %.200q, and read %.200q", found, got)
	}
}

func TestGrepFindsWhatTheWrappingSplits(t *testing.T) {
	f := newFixture(t, nil)
	filler := strings.Repeat("x", maxShownLine-10)
	split := f.Outputs.Save("first\n" + filler + " the needle " + filler).Path
	if found, _ := f.ok(grep(), input{"path": split, "pattern": "the needle"}); !strings.Contains(found, "Line 2: ") {
		t.Errorf("got %.200q", found)
	}
	apart := f.Outputs.Save(filler + " the \nneedle " + filler).Path
	f.returns(grep(), input{"path": apart, "pattern": "the needle"}, "No matches found")
}

func FuzzWrapper(f *testing.F) {
	for _, unit := range []string{"a", "世", "a b", "a,\n"} {
		f.Add(unit, uint16(maxShownLine))
		f.Add(unit, uint16(maxShownLine+1))
	}
	unwrapped := strings.NewReplacer(wrapMark+"\n", "").Replace
	f.Fuzz(func(t *testing.T, unit string, repeat uint16) {
		text := strings.Repeat(unit, int(repeat))
		got, err := io.ReadAll((&target{kept: true}).text(strings.NewReader(text)))
		if err != nil || unwrapped(string(got)) != unwrapped(text) {
			t.Fatalf("the text has changed: %v", err)
		}
		for line := range strings.SplitSeq(string(got), "\n") {
			if len(line) > maxShownLine {
				t.Fatalf("a line has %d bytes", len(line))
			}
		}
	})
}

func TestKeptOutputIsCleanHoweverItIsSplit(t *testing.T) {
	const raw = "é世 \x1b[1;31m" + testSecret + "\x1b[0m \x07\x00\n"
	c := capture{limit: 10, folder: newFixture(t, nil).Outputs}
	for _, b := range []byte(strings.Repeat(raw, 9)) {
		_, _ = c.Write([]byte{b})
	}
	c.close()
	if got, _ := os.ReadFile(c.saved.Path); string(got) != strings.Repeat("é世 [redacted] \uFFFD\n", 9) {
		t.Errorf("got %q", got)
	}
}

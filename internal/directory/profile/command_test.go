package profile

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// expand takes ´ for a backtick, and runs commands in a real shell.
func expand(t *testing.T, template, arguments string) (string, error) {
	t.Helper()
	ticks, dir := strings.NewReplacer("´", "`"), t.TempDir()
	c := Command{Template: ticks.Replace(template)}
	text, _, err := c.Expand(ticks.Replace(arguments), dir, func(line string) (string, error) {
		sh := exec.CommandContext(t.Context(), "sh", "-c", line)
		sh.Dir = dir
		out, err := sh.CombinedOutput()
		return string(out), err
	})
	return strings.ReplaceAll(text, "`", "´"), err
}

func TestExpand(t *testing.T) {
	const odd = `it's "$(echo ran)"; ´echo ran´ \ * $1`
	for _, tc := range []struct{ template, arguments, want string }{
		{"Fix $ARGUMENTS now", " a  'b' ", "Fix a  'b' now"},
		{"$1|$2", `"a b" c d`, "a b|c d"},
		{"$1|$3|$99999999999999999999", "don't", "don't||"},
		{"Review", "a b", "Review\n\na b"},
		{"Review\n", "", "Review"},
		{"$ARGUMENTS", "!´echo ran´ $1", "!´echo ran´ $1"},
		{"Go", "!´echo ran´", "Go\n\n!´echo ran´"},
		{"a !´echo b´ c !´printf '\\044ARGUMENTS'´ $1", "x", "a b c $ARGUMENTS x"},
		{"!´printf '<%s>' $ARGUMENTS´", `a "b c" ;echo *`, "<a><b c><;echo><*>"},
		{"!´printf '<%s>' x $1´", "", "<x>"},
		{`!´printf '<%s>' "a $ARGUMENTS b"´`, odd, "<a " + odd + " b>"},
		{`!´printf '<%s>' 'a $ARGUMENTS b'´`, odd, "<a " + odd + " b>"},
		{`!´printf '<%s>' "$(printf %s "$ARGUMENTS")"´`, odd, "<" + odd + ">"},
		{`!´V=$ARGUMENTS; printf %s "$V"´`, "a echo ran", "a echo ran"},
		{`!´printf %s \$1´`, "a", "$1"},
	} {
		if got, err := expand(t, tc.template, tc.arguments); got != tc.want || err != nil {
			t.Errorf("%s with %s: got %q, %v; want %q", tc.template, tc.arguments, got, err, tc.want)
		}
	}
}

func TestExpandRefuses(t *testing.T) {
	for template, want := range map[string]string{
		"!´$ARGUMENTS´":               "would not stay text",
		`!´"$1" x´`:                   "would not stay text",
		"!´echo $(($1))´":             "would not stay text",
		"!´echo ${X:-$1}´":            "would not stay text",
		"!´echo $'$1'´":               "would not stay text",
		"!´cat <<E\n$1\nE´":           "would not stay text",
		"!´cat <<'E'\n$1\nE´":         "would not stay text",
		"!´echo # $1´":                "would not stay text",
		"!´echo '$1´":                 "cannot parse",
		strings.Repeat("!´true´", 33): "the limit is 32",
		strings.Repeat("$1", 1<<12):   "limit of 4 MiB",
	} {
		_, err := expand(t, template, "echo "+strings.Repeat("x", 1<<10))
		if !errors.Is(err, session.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got error %v, want %q", template, err, want)
		}
	}
	_, err := expand(t, "!´exit 3´", "")
	holds(t, fmt.Sprint(err), `running "exit 3"`)
}

func TestExpandAttaches(t *testing.T) {
	f := newFixture(t, `"commands": {"c": {"template": "See @a.go, (@$1) and @~/n.md. Not me@b.go, @gone or !`+"`@b.go`"+`; @a.go $2"}}`,
		files{"work/a.go": "", "work/b.go": "", "work/c #1.go": "", "n.md": ""})
	_, attached, err := f.load("work").Command("c").Expand(`"c #1.go" @b.go`, f.at("work"), echo)
	f.must(err)
	equal(t, attached, []session.File{
		{URI: "file://" + f.at("work/a.go"), Name: "a.go"},
		{URI: "file://" + f.at("work/c%20%231.go"), Name: "c #1.go"},
		{URI: "file://" + f.at("n.md"), Name: "~/n.md"},
	})
}

package permission

import (
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func expect(t *testing.T, list []session.Rule, saved []session.Approval, want session.Effect, lines ...string) {
	t.Helper()
	for _, line := range lines {
		a := Command(line)
		if got, _ := Evaluate(list, saved, a.Access); got != want {
			t.Errorf("%.100q: got %s, want %s; resources %.100q", line, got, want, a.Resources[:min(5, len(a.Resources))])
		}
	}
}

func TestDenySeesEverySpelling(t *testing.T) {
	list := rules("allow * *", "deny shell touch *", "deny shell git push *")
	expect(t, list, []session.Approval{{Action: "*", Resource: "*"}}, session.Deny,
		"touch", "touch\tm", "echo a && touch m", "a | touch m &", "a\ntouch m", "(touch m)", "{ touch m; }", "! touch m",
		"X=1 touch m", "X=$(touch m)", "export X=`touch m`", "echo $(touch m)", `echo "${X:-$(touch m)}"`, "cat <(touch m)",
		"echo > $(touch m)", "cat <<E\n$(touch m)\nE", "f() { touch m; }; f", "for i in 1; do touch m; done",
		"case a in a) touch m;; esac", "if touch m; then :; fi", "touch 'a\nb'", "tou\\\nch m",
		". /dev/stdin <<< 'touch m'", "bash /dev/stdin <<< 'touch m'",
		"'touch' m", `"tou"ch m`, `\touch m`, "$'touch' m", "/usr/bin/touch m", "$BIN/touch m", "~/bin/touch m",
		"env -i -u A B=1 touch m", "env - touch m", "/usr/bin/env touch m", "env -S 'touch m'", "command -p touch m",
		"exec -a x touch m", "sudo -Eu root touch m", "sudo -uroot touch m", "sudo -- nohup nice -n 5 touch m",
		"time touch m", "/usr/bin/time -o f touch m", "timeout -s KILL 5 touch m", "ls | xargs -n 1 -I{} touch {}",
		`find . -exec echo {} \; -exec touch {} +`, "flock f -c 'touch m'", "watch -n 1 touch m", "trap 'touch m' EXIT",
		"sh -c 'touch m'", `bash -euo pipefail -c "a; touch $X"`, `bash -lc "sh -c \"touch m\""`, "eval touch m",
		"eval 'a; touch m'", "sh <<E\ntouch m\nE", "sh <<E\ntouch $X\nE", "bash <<< 'touch m'",
		"touch m\necho 'unclosed", "touch 'unclosed", "git -C dir --no-pager push",
	)
	expect(t, list, nil, session.Allow,
		"", "# touch m", "echo touch m", "echo '$(touch m)'", "cat <<'E'\n$(touch m)\nE", "command -v touch", "touchy",
		"[ -f m ]", "echo $X *", "find . -name touch", "sh script.sh", "git log push", "X=1", "env",
		"cat > f <<'E'\n"+strings.Repeat("((((((((\n", 30_000)+"E", strings.Repeat("a && ", 500)+"a", strings.Repeat("a\n", 5000),
	)
}

func TestAllowRules(t *testing.T) {
	list := rules("ask shell *", "allow shell git *", "allow shell ./run.sh *", "allow shell timeout *")
	expect(t, list, nil, session.Allow,
		"git", "git status && git diff | git apply", `git commit -m "a; rm b"`, "'git' log 2>&1", "X=1 git log",
		"./run.sh", "timeout 5 git fetch",
	)
	expect(t, list, nil, session.Ask,
		"./git x", "/tmp/git x", "git log; rm a", "git log $(rm a)", "sudo git log", "timeout 5 rm a", "git log; > file",
		"export PATH=.; git log",
	)
	expect(t, rules("deny shell *", "allow shell ./run.sh *", "allow shell git -C a status"), nil, session.Allow,
		"./run.sh x", "git -C a status")
}

func TestDynamicCommands(t *testing.T) {
	lines := []string{
		"$X m", `"$(which touch)" m`, "tou?h m", "{touch,m}", `$'\x74ouch' m`, "sudo $X", `sh -c "$X"`,
		`eval "echo $X"`, "echo touch m | sh", `find . -exec {} \;`,
	}
	expect(t, Defaults(), nil, session.Allow, lines...)
	expect(t, rules("deny shell touch *", "allow * *"), nil, session.Allow, lines...)
	expect(t, rules("allow * *", "deny shell touch *"), []session.Approval{{Action: "*", Resource: "*"}}, session.Ask, lines...)
}

func TestOpaqueLines(t *testing.T) {
	lines := []string{
		"echo 'a", "if a", `sh -c 'echo "'`, "echo " + strings.Repeat("a", maxLine),
		strings.Repeat("env ", maxWrapping+1) + "a", strings.Repeat("eval ", 100) + "a",
		strings.Repeat("a $(", 5000) + "b" + strings.Repeat(")", 5000), strings.Repeat("(", maxLine),
		strings.Repeat("a|", maxNesting) + "a",
	}
	expect(t, Defaults(), []session.Approval{{Action: "*", Resource: "*"}}, session.Ask, lines...)
	expect(t, rules("deny shell *"), nil, session.Deny, lines...)
}

func TestSave(t *testing.T) {
	for line, want := range map[string][]string{
		"echo a; echo b":      {"echo *"},
		"git status -s | cat": {"git status *", "cat *"},
		"git -C a log -1":     {"git -C a log *"},
		"git --version":       {"git --version *"},
		"git":                 {"git"},
		"sudo ./x y":          {"sudo *", "./x *"},
		"'*' a":               nil,
		"$X a":                nil,
	} {
		a := Command(line)
		if !slices.Equal(a.Save, want) {
			t.Errorf("%s: got %q, want %q", line, a.Save, want)
		}
		var saved []session.Approval
		for _, pattern := range a.Save {
			saved = append(saved, session.Approval{Action: "shell", Resource: pattern})
		}
		if want != nil {
			expect(t, nil, saved, session.Allow, line)
		}
	}
}

func FuzzCommand(f *testing.F) {
	f.Add("X=1 sudo -u a sh -c 'b `c`' <<E | find -exec d {} +\n$(e)\nE")
	f.Fuzz(func(t *testing.T, line string) {
		expect(t, rules("deny shell *"), nil, session.Deny, line)
	})
}

package exec_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
)

func TestNothingOpensForAPerson(t *testing.T) {
	home := t.TempDir()
	opened := filepath.Join(home, "opened")
	dialog := filepath.Join(home, "dialog")
	config := "[user]\nname=T\nemail=t@example.com\n[core]\neditor=D\npager=D\naskPass=D\n[sequence]\neditor=D\n" +
		"[diff]\ntool=own\n[merge]\ntool=own\n[difftool \"own\"]\ncmd=D\n[mergetool \"own\"]\ncmd=D\n" +
		"[difftool \"vimdiff\"]\npath=D\n[mergetool \"vimdiff\"]\npath=D\n"
	for path, text := range map[string]string{
		dialog:                            "#!/bin/sh\necho \"$@\" >>" + opened + "\n",
		filepath.Join(home, ".gitconfig"): strings.ReplaceAll(config, "=D", "="+dialog),
	} {
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "own.counted")
	t.Setenv("GIT_CONFIG_VALUE_0", "yes")
	t.Setenv("GIT_CONFIG_PARAMETERS", "'own.listed=yes' 'core.editor="+dialog+"'")
	for _, name := range []string{"EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "PAGER", "BROWSER", "GIT_ASKPASS", "SSH_ASKPASS"} {
		t.Setenv(name, dialog)
	}
	locked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer locked.Close()
	executor := keeper.New(keeper.Options{})
	defer executor.Close()

	const prepare = "git init -q; for n in 1 2 3; do echo $n >f; git add f; git commit -qm c$n; done; "
	for _, test := range []struct{ command, want string }{
		{"git commit --allow-empty", "empty commit message"},
		{"git revert HEAD", `Revert "c3"`},
		{"git rebase -i HEAD~2", "No editor can open here"},
		{`GIT_EDITOR="sed -i.bak /c3/d" git rebase -qi HEAD~2; git log -1 --format=last:%s`, "last:c2"},
		{`git -c sequence.editor="sed -i.bak /c3/d" rebase -qi HEAD~2; git log -1 --format=last:%s`, "last:c2"},
		{`git -c core.editor="sed -i.bak /c3/d" rebase -qi HEAD~2; git log -1 --format=last:%s`, "last:c2"},
		{`git -c core.editor="sed -i.bak s/c3/new/" commit -q --amend; git log -1 --format=last:%s`, "last:new"},
		{"git config own.counted; git config own.listed", "yes\nyes"},
		{"git difftool -y HEAD~", "-2\n+3"},
		{"git difftool -y --tool=vimdiff HEAD~", "-2\n+3"},
		{"git revert HEAD~; git mergetool -y; git status -s", "UU f"},
		{"git revert HEAD~; git mergetool -y --tool=vimdiff", "No merge tool can open here"},
		{"git ls-remote " + locked.URL, "terminal prompts disabled"},
		{"$EDITOR f; $VISUAL f; $SSH_ASKPASS; $PAGER f; $BROWSER page", "3\npage"},
		{"(exec </dev/tty) || echo no terminal", "no terminal"},
	} {
		var output bytes.Buffer
		tree := executor.Tree(t.Name())
		argv := []string{"sh", "-c", prepare + test.command}
		root, err := tree.Start(exec.Command{Argv: argv, Dir: t.TempDir(), Env: executor.Environ(), Output: &output})
		if err != nil {
			t.Fatal(err)
		}
		_, err = root.Wait(t.Context())
		tree.Stop()
		if err != nil || !strings.Contains(output.String(), test.want) {
			t.Errorf("%s: %v: %s", test.command, err, &output)
		}
		if arguments, err := os.ReadFile(opened); err == nil {
			t.Fatalf("%s opened the user's program with %s", test.command, arguments)
		}
	}
}

package managed

import "testing"

func TestAWorkspaceComesBackWhateverBecameOfItsGitDirectory(t *testing.T) {
	const list = "find . | sort"
	for name, script := range map[string]string{
		"removed":           "rm -rf .git",
		"emptied":           "rm -rf .git/*",
		"a file":            "git init -q --separate-git-dir=moved",
		"a link":            "mv .git moved; ln -s moved .git",
		"objects elsewhere": "rm -rf .git/objects; ln -s ../../nowhere .git/objects",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.newNode(), w.newNode()
			root := a.create("")
			a.call(script)
			want := w.sh(root, list)
			w.want(a.start().open().Root, list, want)
			a.loseLease()
			w.want(b.open().Root, list, want)
		})
	}
}

//go:build slow

package actors

import (
	"os"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/secret/vault"
)

func TestARotationSealsTasksAndWorkspacesAgain(t *testing.T) {
	url := newRemote(t).serve()
	w := start(t, script{"write": calls(writes("new", "x\n"))})
	must(t, os.MkdirAll(w.parts.DataDir, 0o700)) // The journal is in memory, and the key is not.
	const password = "correct-horse-battery"
	w.parts.Secrets.AddPassword(password)
	n := session.NewTask{Prompt: "write", Repository: url("writer"), Setup: "true " + password}
	w.task(n).ends("succeeded")

	holders := []vault.Holder{w.parts.Workspaces, &w.parts.Tasks}
	id, err := w.parts.Vault.Rotate(w.ctx, holders...)
	must(t, err)
	for _, holder := range holders {
		var ids []string
		must(t, holder.Reseal(w.ctx, func(sealed, purpose string) string {
			must(t, errOf(w.parts.Vault.Sealer().Open(sealed, purpose)))
			ids = append(ids, strings.Split(sealed, ".")[0])
			return sealed
		}))
		equal(t, strings.Join(ids, " "), id+" "+id)
	}
}

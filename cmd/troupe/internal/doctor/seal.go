package doctor

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/server"
	"github.com/troupe/troupe/persistence"
)

// hostTimeout bounds the questions to a running host.
const hostTimeout = 10 * time.Second

// checkSeal checks the key that seals secrets. Only a running host can try it on them, since
// opening a journal writes to it.
func (e *checker) checkSeal(ctx context.Context, keys secret.Keys) {
	if _, err := secret.NewRingSealer(keys, nil).Status(); err != nil {
		e.add(Failure, "secrets", "%v", err)
		return
	}
	if info, err := os.Stat(keys.File); err == nil && info.Mode()&0o077 != 0 {
		e.add(Warning, "secrets", "other users may read the key that seals secrets: run chmod 600 on %s", keys.File)
	}
	seal, err := e.askSeal(ctx)
	switch {
	case err == nil && report.SealTrouble(seal) != "":
		e.add(Failure, "secrets", "%s", strings.TrimSpace(report.SealTrouble(seal)))
	case err == nil && seal.InFile && seal.Key != "":
		e.add(OK, "secrets", "%s. No backup has it, so keep a copy of %s", report.SealWorks(seal), keys.File)
	case err == nil:
		e.add(OK, "secrets", "%s", report.SealWorks(seal))
	case keys.Exist():
		e.add(OK, "secrets", "there is a key, which no backup has; `troupe seal check` tries it on the stored secrets")
	case !persistence.IsUnused(e.DataDir):
		e.add(OK, "secrets", "there is no %s; if the folder was restored, `troupe seal check` lists the secrets to enter again", secret.KeyFile)
	}
}

// askSeal asks the host of the data folder, and starts none.
func (e *checker) askSeal(ctx context.Context) (client.Seal, error) {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	c, err := server.ConnectToRunning(e.DataDir, server.EnvPassword(os.Getenv))
	if err != nil {
		return client.Seal{}, err
	}
	defer c.Close(ctx)
	return c.Seal(ctx)
}

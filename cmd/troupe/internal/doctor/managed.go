package doctor

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// oldestGit is the minor version of the oldest git 2 that can make managed workspaces.
const oldestGit = 32

func (e *checker) checkManagedWorkspaces(ctx context.Context) {
	const topic = "workspaces"
	var major, minor int
	version, _ := exec.CommandContext(ctx, "git", "version").Output() // A missing git prints none.
	_, _ = fmt.Sscanf(string(version), "git version %d.%d", &major, &minor)
	if major < 2 || major == 2 && minor < oldestGit {
		e.add(Warning, topic, "managed workspaces need git 2.%d or later on the PATH", oldestGit)
	}
	checkouts, aside := managed.Survey(e.DataDir)
	if checkouts > 0 {
		e.add(OK, topic, "the data folder has %s", term.Count(checkouts, "checkout"))
	}
	for _, path := range aside {
		e.add(Warning, topic, "%s has changes that no checkpoint has; take what you need before it is removed", path)
	}
}

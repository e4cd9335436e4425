package lore

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/troupe/troupe/plugin"
)

const (
	// maxGitBytes bounds the list of remotes that is read.
	maxGitBytes = 64 << 10
)

// A checkout keys a project. Its linked worktrees share its id, but not its path.
type checkout struct{ id, path string }

// A project is a path with its own remote. They are only ever stored and read
// together, since the gateway merges the memories of paths that share a remote.
type project struct{ path, remote string }

func (l *lore) projectOf(ctx context.Context, h plugin.Host) project {
	at := h.Location()
	key := checkout{at.Project, at.Worktree}
	if key.path == "" || key.path == "/" {
		key.path = at.Directory
	}
	if !httpguts.ValidHeaderFieldValue(key.path) {
		return project{} // The gateway would pair the remote with a path that it guesses.
	}
	if p, ok := l.projects.get(key); ok {
		return p
	}
	ctx, cancel := context.WithTimeout(ctx, l.gitTimeout)
	defer cancel()
	remote, err := remoteOf(ctx, h, key.path)
	p := project{key.path, remote}
	if err != nil {
		h.Log().Warn("Lore could not ask git for the remote", "error", err)
		return p
	}
	return l.projects.add(key, p)
}

var fetchLine = regexp.MustCompile(`(?m)^(\S+)\t(.+) \(fetch\)`)

// remoteOf returns "" for a folder that is no checkout, or has no remote on a host.
func remoteOf(ctx context.Context, h plugin.Host, dir string) (string, error) {
	var listing head
	// A GIT_DIR in the host's environment would name another project.
	argv := []string{"env", "-u", "GIT_DIR", "-u", "GIT_COMMON_DIR", "git", "remote", "-v"}
	git, err := h.Start(plugin.Program{Argv: argv, Dir: dir, Output: &listing})
	if err != nil {
		return "", err
	}
	defer git.Stop()
	if _, err := git.Wait(ctx); err != nil {
		return "", err
	}
	remotes := map[string]string{}
	first := ""
	for _, match := range fetchLine.FindAllStringSubmatch(string(listing), -1) {
		remotes[match[1]] = normalize(match[2])
		first = cmp.Or(first, remotes[match[1]])
	}
	return cmp.Or(remotes["upstream"], remotes["origin"], first), nil
}

// head keeps the first maxGitBytes.
type head []byte

func (h *head) Write(b []byte) (int, error) {
	*h = append(*h, b[:min(len(b), maxGitBytes-len(*h))]...)
	return len(b), nil
}

var scpLike = regexp.MustCompile(`^(?:[^/]*@)?([^/:@]+):([^@]+)$`)

// normalize returns a remote as host/owner/repo, or "" if it names no host.
func normalize(remote string) string {
	var host, path string
	if !strings.Contains(remote, "://") {
		if match := scpLike.FindStringSubmatch(remote); match != nil {
			host, path = match[1], match[2]
		}
	} else if u, err := url.Parse(remote); err == nil {
		host, path = u.Hostname(), u.Path
	}
	path = strings.TrimSuffix(strings.Trim(path, "/"), ".git")
	if host == "" || path == "" {
		return ""
	}
	return strings.ToLower(host) + "/" + path
}

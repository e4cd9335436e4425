package workspace

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// maxGitConfig bounds what is read of a checkout's config.
const maxGitConfig = 64 << 10

var (
	originURL = regexp.MustCompile(`(?m)^[ \t]*\[remote "origin"\][^\[]*?^[ \t]*url[ \t]*=[ \t]*"?([^"\r\n]*)`)
	// scpLike is git's short form of an SSH address.
	scpLike = regexp.MustCompile(`^(?:[^/]*@)?([\w.-]+:[\w./~-]+)$`)
)

// Origin returns the address of the remote "origin" without any credentials. It is
// empty if there is none, or it is a local path or of an unknown form.
func (l Location) Origin() string {
	config, _ := Lookup(l.Directory, func() ([]byte, error) {
		_, shared := GitDirs(l.Root)
		if shared == "" {
			return nil, nil
		}
		return readHead(filepath.Join(shared, "config"), maxGitConfig)
	})
	found := originURL.FindSubmatch(config)
	if found == nil {
		return ""
	}
	address := strings.TrimSpace(string(found[1]))
	if u, err := url.Parse(address); err == nil && u.Host != "" && !strings.Contains(u.Path, "@") {
		return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	if short := scpLike.FindStringSubmatch(address); short != nil && !strings.Contains(address, "://") {
		return short[1]
	}
	return ""
}

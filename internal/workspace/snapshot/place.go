package snapshot

import (
	"path/filepath"
	"strings"
)

// A place is where a workspace is now. Files are opened by their real paths and through no
// link, so that a running command cannot lead a scan out of the workspace.
type place struct {
	// spelled and real are the root, with a final slash.
	spelled, real string
	// hidden holds the paths that are left out, as spelled.
	hidden map[string]bool
}

// locate hides nothing of a managed root, although that lies in the data folder.
func (s *Store) locate(root string, managed bool) (place, error) {
	real, err := filepath.EvalSymlinks(root)
	if err != nil {
		return place{}, err
	}
	if s.CheckRoot != nil {
		if err := s.CheckRoot(root, real); err != nil {
			return place{}, err
		}
	}
	p := place{spelled: strings.TrimSuffix(root, "/") + "/", real: strings.TrimSuffix(real, "/") + "/"}
	if s.Hidden == nil || managed {
		return p, nil
	}
	p.hidden = map[string]bool{}
	for _, path := range s.Hidden() {
		if strings.HasPrefix(p.real, path+"/") {
			return place{}, errHidden
		}
		if rest, inside := strings.CutPrefix(path, p.real); inside {
			p.hidden[p.spelled+rest] = true
		}
	}
	return p, nil
}

// realPath takes a path that begins with p.spelled.
func (p *place) realPath(path string) string { return p.real + path[len(p.spelled):] }

// inRoot returns a path that begins with p.spelled as it is from the root, with a leading slash.
func (p *place) inRoot(path string) string { return path[len(p.spelled)-1:] }

// hides reports whether name in dir, which has a final slash, is left out.
func (p *place) hides(dir, name string) bool { return len(p.hidden) > 0 && p.hidden[dir+name] }

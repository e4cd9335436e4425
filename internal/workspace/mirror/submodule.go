package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const (
	// maxSubmodules and maxSubmoduleBytes bound those of one workspace, at all depths together.
	// They are its own files, and so are part of its first checkpoint.
	maxSubmodules     = 64
	maxSubmoduleBytes = 64 << 20

	// gitlinkMode is the mode of a submodule in a tree.
	gitlinkMode = "160000"
)

// A submodule is an entry of .gitmodules.
type submodule struct{ name, url string }

// submodules returns those that a commit declares, by path.
func (d gitDir) submodules(ctx context.Context, commit string) map[string]submodule {
	// It fails if there is no such file. One that git cannot read declares nothing.
	out, _ := d.git(ctx, "config", "-z", "--no-includes", "--blob", commit+":.gitmodules", "--list")
	paths, urls := map[string]string{}, map[string]string{}
	for _, record := range records(out) {
		key, value, _ := strings.Cut(strings.TrimPrefix(record, "submodule."), "\n")
		if name, ok := strings.CutSuffix(key, ".path"); ok {
			paths[name] = value
		}
		if name, ok := strings.CutSuffix(key, ".url"); ok {
			urls[name] = value
		}
	}
	declared := map[string]submodule{}
	for name, where := range paths {
		declared[where] = submodule{name, urls[name]}
	}
	return declared
}

// admitSubmodule is [Store.Admit] for an address that a repository has chosen.
func (s *Store) admitSubmodule(parent Repository, text string) (Repository, error) {
	outer, err := parseAddress(parent.URL)
	if err != nil {
		return Repository{}, err
	}
	if strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../") {
		text = outer.relative(text)
	}
	inner, _ := parseAddress(text) // Admit reports the error.
	if inner.local() && !outer.local() {
		return Repository{}, errors.New("a repository from elsewhere cannot name a folder of the host")
	}
	repo, err := s.Admit(parent.User, text)
	if repo.Sealed == "" && inner.site() == outer.site() {
		repo.Sealed = parent.Sealed
	}
	return repo, err
}

// relative returns the address to which a relative path leads from a.
func (a address) relative(name string) string {
	var server, rest string
	switch scheme, after, isURL := strings.Cut(a.text, "://"); {
	case a.local():
		return filepath.Join(a.path, name)
	case isURL:
		server, rest, _ = strings.Cut(after, "/")
		return scheme + "://" + server + "/" + path.Join(rest, name)
	default:
		colon := strings.LastIndex(a.text, ":")
		return a.text[:colon+1] + path.Join(a.text[colon+1:], name)
	}
}

// A furnisher checks out the submodules of one workspace.
type furnisher struct {
	*Store
	top string
	// count and bytes are what is left of the limits.
	count int
	bytes int64
	notes []string
}

// addSubmodules leaves one empty, with a note, if it cannot be had.
func (f *furnisher) addSubmodules(ctx context.Context, repo Repository, base Base, dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err != nil {
		return nil //nolint:nilerr // There are none.
	}
	git := inClone(dir)
	declared := git.gitDir.submodules(ctx, base.Commit)
	entries, err := git.run(ctx, "ls-tree", "-r", "-d", "-z", "--full-tree", base.Commit)
	if err != nil {
		return err
	}
	for _, entry := range records(entries) {
		entry, isLink := strings.CutPrefix(entry, gitlinkMode+" commit ")
		if !isLink {
			continue
		}
		commit, name, _ := strings.Cut(entry, "\t")
		where := filepath.Join(dir, name)
		shown := strings.TrimPrefix(where, f.top+"/")
		if f.count == 0 {
			f.notes = append(f.notes, fmt.Sprintf("The submodule %q and those after it are empty: a workspace gets at most %d.", shown, maxSubmodules))
			return nil
		}
		f.count--
		pinned := Base{Commit: commit, Name: base.Name, Email: base.Email, Shallow: []string{commit}}
		if err := f.addSubmodule(ctx, repo, declared[name], pinned, dir, where); err != nil {
			f.notes = append(f.notes, fmt.Sprintf("The submodule %q is empty: %v", shown, err))
		}
	}
	return nil
}

// addSubmodule checks out the pinned commit, without its history.
func (f *furnisher) addSubmodule(ctx context.Context, parent Repository, sub submodule, base Base, dir, where string) error {
	if sub.url == "" {
		return errors.New(".gitmodules has no URL for it")
	}
	if err := checkEmptyFolder(dir, where); err != nil {
		return err
	}
	repo, err := f.admitSubmodule(parent, sub.url)
	if err != nil {
		return err
	}
	m, release := f.use(repo.Key())
	defer release()
	// The origin is asked even if the mirror has the commit, since that proves the right to read it.
	if _, err := f.Resolve(ctx, repo, base.Commit); err != nil {
		return err
	}
	size, err := m.diskUsage(ctx, base.Commit+"^{tree}")
	if err != nil {
		return err
	}
	if size > f.bytes {
		return fmt.Errorf("a workspace gets at most %d MiB of submodules", maxSubmoduleBytes>>20)
	}
	f.bytes -= size
	if err := f.cloneSubmodule(ctx, repo, base, where); err != nil {
		return errors.Join(err, os.RemoveAll(where), os.Mkdir(where, 0o755))
	}
	if _, err := inClone(dir).run(ctx, "config", "--", "submodule."+sub.name+".url", repo.URL); err != nil {
		return err
	}
	return f.addSubmodules(ctx, repo, base, where)
}

func (f *furnisher) cloneSubmodule(ctx context.Context, repo Repository, base Base, where string) error {
	if err := f.Clone(ctx, repo, base, where); err != nil {
		return err
	}
	return standAlone(ctx, where)
}

// checkEmptyFolder refuses a submodule's place if a link leads there, as one can on a file system that ignores case.
func checkEmptyFolder(dir, where string) error {
	for name := where; len(name) > len(dir); name = filepath.Dir(name) {
		if info, err := os.Lstat(name); err != nil || !info.IsDir() {
			return errors.New("its place is not a plain folder")
		}
	}
	if entries, err := os.ReadDir(where); err != nil || len(entries) > 0 {
		return errors.New("its place is taken")
	}
	return nil
}

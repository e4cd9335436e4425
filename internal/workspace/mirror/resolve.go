package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxTags bounds the tags that a clone gets, and maxTagDistance how many commits back they are looked for.
	maxTags        = 64
	maxTagDistance = 20_000
	// firstBranch is the branch of a repository that has no commit yet.
	firstBranch = "main"
	// searchFolder is a repository in a mirror, which lasts while a commit is looked for.
	searchFolder = "search"
)

// A Base is where a workspace starts. With its repository's URL, it decides every byte of a clone.
type Base struct {
	// Commit is empty if the repository was.
	Commit string `json:"commit,omitempty"`
	// Branch is empty if the ref was not a branch. HEAD is then detached.
	Branch string `json:"branch,omitempty"`
	// Default is the repository's default branch, and DefaultCommit its commit, if it has one.
	Default       string `json:"default,omitempty"`
	DefaultCommit string `json:"defaultCommit,omitempty"`
	// Name and Email are the git identity of the workspace's user, or else of the host's, if that has one.
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
	// Shallow has the commits at which the history ends, if the origin is itself a shallow clone.
	Shallow []string `json:"shallow,omitempty"`
	// Tags has the objects of the nearest tags in the history, by name.
	Tags map[string]string `json:"tags,omitempty"`
}

// A question is what callers of Resolve must have in common to share an answer.
type question struct{ target, login, ref string }

type answer struct {
	asked time.Time
	base  Base
	err   error
}

// Resolve asks the origin what ref is now, and fetches that. A ref is a branch, a tag, a commit or
// a full name such as refs/pull/1/head, and "" is the default branch. Callers that wait at the
// same time share one answer, but never one that was asked for before they came.
func (s *Store) Resolve(ctx context.Context, repo Repository, ref string) (Base, error) {
	came := time.Now()
	if err := CheckRef(ref); err != nil {
		return Base{}, err
	}
	o, err := s.reach(repo)
	if err != nil {
		return Base{}, err
	}
	m, release := s.use(repo.Key())
	defer release()
	q := question{o.target, o.login.String(), ref}
	var a answer
	err = m.write(ctx, func() error {
		a = m.answers[q]
		if a.asked.After(came) {
			return a.err
		}
		a.asked = time.Now()
		a.base, a.err = m.resolve(ctx, o, cmp.Or(ref, "HEAD"))
		if ctx.Err() == nil {
			m.remember(q, a)
		}
		return a.err
	})
	if err != nil {
		return Base{}, fmt.Errorf("%w (repository %.200s)", err, repo.URL)
	}
	return a.base, nil
}

// maxAnswers bounds what a mirror that is never idle remembers.
const maxAnswers = 256

func (m *mirror) remember(q question, a answer) {
	if m.answers == nil || len(m.answers) == maxAnswers {
		m.answers = map[question]answer{}
	}
	m.answers[q] = a
}

var isAbbreviation = matcher(`^[0-9a-fA-F]{7,64}$`)

func (m *mirror) resolve(ctx context.Context, o *origin, ref string) (base Base, err error) {
	l, err := o.list(ctx, heads+"*", tags+"*", ref)
	if err != nil {
		return Base{}, err
	}
	name := l.find(ref)
	if branch, ok := strings.CutPrefix(name, heads); ok && CheckBranch(name) == nil {
		base.Branch = branch
	}
	switch {
	case name != "":
		base.Commit = l.commit(name)
		err = m.fetch(ctx, o, l.ids[name], base.Commit)
	case len(l.ids) == 0 && ref == "HEAD":
		base.Branch = firstBranch
		err = m.prepare("")
	case len(l.ids) == 0 && CheckBranch(ref) == nil && !isAbbreviation(ref):
		base.Branch = strings.TrimPrefix(ref, heads)
		err = m.prepare("")
	case len(l.ids) > 0 && isAbbreviation(ref):
		base.Commit, err = m.fetchCommit(ctx, o, l, strings.ToLower(ref))
	case ref == "HEAD":
		err = fmt.Errorf("%w: there is no default branch, so a ref must be given", session.ErrInvalid)
	default:
		err = fmt.Errorf("%w: there is no branch, tag or commit %q", session.ErrInvalid, ref)
	}
	if err != nil {
		return Base{}, err
	}
	if name := l.find("HEAD"); CheckBranch(name) == nil && strings.HasPrefix(name, heads) {
		base.Default, base.DefaultCommit = strings.TrimPrefix(name, heads), l.ids[name]
	}
	base.Name, base.Email = o.identity(ctx)
	if base.Commit == "" {
		return base, nil
	}
	base.Shallow, err = m.historyEnds(ctx, base.Commit)
	if err != nil {
		return Base{}, err
	}
	base.Tags, err = m.fetchTags(ctx, o, l, base.Commit)
	return base, err
}

// find returns the full name of ref, or "". As in git clone, a branch wins over a tag.
func (l listing) find(ref string) string {
	names := []string{heads + ref, tags + ref, ref, "refs/" + ref, "refs/remotes/" + ref}
	if ref == "HEAD" {
		// A new bare repository's HEAD often names a branch that nobody has pushed.
		names = []string{l.head, "HEAD", heads + "main", heads + "master"}
		if branches := l.under(heads); len(branches) == 1 {
			names = append(names, branches[0])
		}
	}
	for _, name := range names {
		if l.ids[name] != "" {
			return name
		}
	}
	return ""
}

const peeled = "^{}"

func (l listing) commit(name string) string { return cmp.Or(l.ids[name+peeled], l.ids[name]) }

// under returns the sorted names that begin with prefix.
func (l listing) under(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.ids)), func(name string) bool {
		return !strings.HasPrefix(name, prefix) || strings.HasSuffix(name, peeled)
	})
}

// fetch makes sure of a commit, by asking for an object that leads to it.
func (m *mirror) fetch(ctx context.Context, o *origin, object, commit string) error {
	if m.has(ctx, commit) {
		return nil
	}
	return m.grow(ctx, commit, func(ctx context.Context) error {
		if m.isKept(commit) {
			// A commit that is kept and could not be read is a sign of damage.
			if _, err := m.mend(ctx); err != nil {
				return err
			}
		}
		if err := o.fetch(ctx, m.gitDir, object); err != nil {
			return err
		}
		if _, err := m.git(ctx, "cat-file", "commit", commit); err != nil {
			return fmt.Errorf("%w: %s is not a commit", session.ErrInvalid, commit)
		}
		return m.keep(commit, object)
	})
}

// fetchCommit fetches a commit that no ref names, and returns its whole id.
func (m *mirror) fetchCommit(ctx context.Context, o *origin, l listing, id string) (string, error) {
	if m.has(ctx, id) {
		return m.peel(ctx, id)
	}
	tips := slices.Compact(slices.Sorted(maps.Values(l.ids)))
	for _, name := range l.under(tags) {
		if commit := l.ids[name+peeled]; commit != "" {
			tips = slices.DeleteFunc(tips, func(tip string) bool { return tip == commit })
		}
	}
	var commit string
	err := m.grow(ctx, tips[0], func(ctx context.Context) error {
		// An older server gives out only what its refs name, and none takes an abbreviation.
		err := errors.ErrUnsupported
		if len(id) == len(tips[0]) {
			err = o.fetch(ctx, m.gitDir, id)
		}
		if err == nil {
			commit, err = m.peel(ctx, id)
		} else {
			commit, err = m.search(ctx, o, tips, id)
		}
		if err != nil {
			return err
		}
		if err := m.checkHistory(ctx, commit); err != nil {
			return err
		}
		return m.keep(commit)
	})
	return commit, err
}

// peel returns the whole id of the commit that an id, or its start, leads to.
func (d gitDir) peel(ctx context.Context, id string) (string, error) {
	out, err := d.git(ctx, "rev-parse", "--verify", "--quiet", id+"^{commit}")
	if refused(err) {
		return "", fmt.Errorf("%w: there is no branch, tag or commit %q", session.ErrInvalid, id)
	}
	return strings.TrimSpace(out), err
}

// search looks for a commit in the history of the tips. Only its own history enters the mirror.
func (m *mirror) search(ctx context.Context, o *origin, tips []string, id string) (commit string, err error) {
	all := gitDir(m.path(searchFolder))
	defer os.RemoveAll(all.path())
	if err := errors.Join(all.borrow(tips[0]), all.addShallow(m.shallow())); err != nil {
		return "", fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	if err := o.fetch(ctx, all, tips...); err != nil {
		return "", err
	}
	commit, err = all.peel(ctx, id)
	if err != nil {
		return "", err
	}
	git := command{gitDir: all, stdin: lines([]string{commit})}
	if _, err := git.run(ctx, "pack-objects", "--quiet", "--revs", "--local", "--non-empty", m.path("objects/pack/pack")); err != nil {
		return "", err
	}
	ends, err := all.historyEnds(ctx, commit)
	if err != nil {
		return "", err
	}
	return commit, m.addShallow(ends)
}

// fetchTags returns the nearest tags in a commit's history, and makes sure of their objects.
func (m *mirror) fetchTags(ctx context.Context, o *origin, l listing, commit string) (map[string]string, error) {
	tagged := map[string][]string{}
	for _, name := range l.under(tags) {
		tagged[l.commit(name)] = append(tagged[l.commit(name)], name)
	}
	nearest := map[string]string{}
	if len(tagged) == 0 {
		return nearest, nil
	}
	history, err := m.git(ctx, "rev-list", fmt.Sprint("--max-count=", maxTagDistance), commit)
	var missing []string
	for commit := range strings.FieldsSeq(history) {
		for _, name := range tagged[commit] {
			if len(nearest) == maxTags || !isRefName(name) {
				continue
			}
			id := l.ids[name]
			nearest[strings.TrimPrefix(name, tags)] = id
			if id != commit && !m.isKept(id) {
				missing = append(missing, id)
			}
		}
	}
	if err != nil || len(missing) == 0 {
		return nearest, err
	}
	return nearest, m.grow(ctx, commit, func(ctx context.Context) error {
		if err := o.fetch(ctx, m.gitDir, missing...); err != nil {
			return err
		}
		return m.keep(missing...)
	})
}

// identity returns the name and address under which the user commits.
func (o *origin) identity(ctx context.Context) (name, email string) {
	if o.access.Name != "" {
		return o.access.Name, o.access.Email
	}
	out, _ := command{origin: o}.run(ctx, "config", "-z", "--get-regexp", `^user\.(name|email)$`) // It fails if there is none.
	for _, record := range records(out) {
		switch key, value, _ := strings.Cut(record, "\n"); key {
		case "user.name":
			name = value
		case "user.email":
			email = value
		}
	}
	return name, email
}

// Has reports whether the mirror holds a commit and its history. It has the empty commit of an empty repository.
func (s *Store) Has(ctx context.Context, repo Repository, commit string) bool {
	m, release := s.use(repo.Key())
	defer release()
	return commit == "" || m.has(ctx, commit)
}

// Fetch brings a base from the origin, unless the mirror has it.
func (s *Store) Fetch(ctx context.Context, repo Repository, base Base) error {
	if s.Has(ctx, repo, base.Commit) {
		return nil
	}
	if err := checkID(base.Commit); err != nil {
		return err
	}
	_, err := s.Resolve(ctx, repo, base.Commit)
	return err
}

func checkID(ids ...string) error {
	for _, id := range ids {
		if !isID(id) {
			return fmt.Errorf("%w: %.100q is not the id of a commit", session.ErrInvalid, id)
		}
	}
	return nil
}

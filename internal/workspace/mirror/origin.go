package mirror

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/secret"
)

const (
	// minTokenName is the least length of a user name that is taken for a token, as in https://TOKEN@host.
	minTokenName = 20
	// minPassword keeps a placeholder, as in https://TOKEN:x@host, from being blanked out of messages.
	minPassword = 4
	// tokenMarker is the password that says that the user name is the token.
	tokenMarker = "x-oauth-basic"

	// loginHelper is a credential helper that answers from its environment. printf is built into the shell.
	loginHelper = `!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$TROUPE_GIT_USERNAME" "$TROUPE_GIT_PASSWORD"; }; f`
)

// isForeignVariable matches what would point git at another repository, print credentials or open a dialog.
var isForeignVariable = matcher(`^(LC_ALL|LANGUAGE|SSH_ASKPASS|GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|PREFIX|` +
	`CONFIG|\w*OBJECT_DIRECTOR\w+|QUARANTINE_PATH|GRAFT_FILE|SHALLOW_FILE|TRACE\w*|CURL_VERBOSE))=`)

// An origin is a repository that git may reach, with what it needs for that.
type origin struct {
	// target is the URL or the real path.
	target  string
	options []string
	env     []string
	secrets *secret.List
	// unsealErr is why the repository's credentials cannot be used, if they cannot.
	unsealErr error
	login     *url.Userinfo
	access    Access
	// hostKeys says that git has the config and the credentials of the host's user.
	hostKeys bool
}

// Redact adds a repository's credentials to its user's secrets, which forget them at a restart.
func (s *Store) Redact(repo Repository) {
	if a, err := parseAddress(repo.URL); err == nil {
		_, _ = s.unseal(repo, a) // What this host cannot read, it cannot print.
	}
}

// reach checks a repository again, since the config or a link may have changed since it was admitted.
func (s *Store) reach(repo Repository) (*origin, error) {
	a, err := parseAddress(repo.URL)
	if err != nil {
		return nil, fmt.Errorf("%w: the repository %w", session.ErrInvalid, err)
	}
	o := &origin{secrets: s.config.Secrets(repo.User)}
	o.access, err = s.config.Access(repo.User)
	if err != nil {
		return nil, err
	}
	o.target, err = s.permit(a, o.access)
	if err != nil {
		return nil, err
	}
	// Without the key, as after a restore on another machine, the host's own credentials may still do.
	o.login, o.unsealErr = s.unseal(repo, a)
	if err := o.chooseCredentials(a); err != nil {
		return nil, err
	}
	o.env = append(o.environ(a),
		"GIT_TERMINAL_PROMPT=0", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never",
		"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=300",
	)
	if o.login != nil {
		o.logIn(a.site())
	}
	return o, nil
}

// logIn gives the credentials to one site, so not to another that it redirects to.
func (o *origin) logIn(site string) {
	password, _ := o.login.Password()
	o.env = append(o.env, "TROUPE_GIT_USERNAME="+o.login.Username(), "TROUPE_GIT_PASSWORD="+password)
	if isWhole(o.login) {
		// The user's helpers would answer first, and would store these credentials.
		o.options = []string{"-c", "credential.helper="}
	} else {
		// A name alone chooses among the accounts that the user's helpers know.
		o.options = []string{"--config-env=credential." + site + ".username=TROUPE_GIT_USERNAME"}
	}
	o.options = append(o.options, "-c", "credential."+site+".helper="+loginHelper)
}

// unseal returns a repository's credentials, or nil if it has none.
func (s *Store) unseal(repo Repository, a address) (*url.Userinfo, error) {
	if repo.Sealed == "" {
		return nil, nil
	}
	encoded, err := s.config.Sealer.Open(repo.Sealed, a.site())
	if err != nil {
		return nil, err
	}
	u, err := url.Parse("//" + encoded + "@host")
	if err != nil {
		return nil, errEscapes
	}
	s.learn(repo.User, u.User)
	return u.User, nil
}

func (s *Store) learn(user string, login *url.Userinfo) {
	secrets := s.config.Secrets(user)
	values := secretsOf(login)
	// Adding is slow, and most have been added before.
	if slices.ContainsFunc(values, func(value string) bool { return secrets.Redact(value) != redacted }) {
		secrets.AddRecent(values...)
	}
}

const redacted = "[redacted]"

// isWhole reports whether a login is a credential by itself, and not only the name of an account.
func isWhole(login *url.Userinfo) bool {
	_, hasPassword := login.Password()
	return hasPassword || isToken(login.Username())
}

func isToken(name string) bool { return len(name) >= minTokenName && !strings.Contains(name, "@") }

// secretsOf returns the secret parts of credentials, in the forms in which git might print them.
func secretsOf(login *url.Userinfo) (values []string) {
	name := login.Username()
	password, _ := login.Password()
	if len(password) >= minPassword && password != tokenMarker {
		values = append(values, password, url.User(password).String())
	}
	if isToken(name) {
		values = append(values, name)
	}
	if len(values) > 0 {
		values = append(values, base64.StdEncoding.EncodeToString([]byte(name+":"+password)))
	}
	return values
}

// explain makes git's complaint safe to show, and adds what git cannot know.
func (o *origin) explain(message string) string {
	message = o.secrets.Redact(message)
	if o.login != nil {
		// The host's list leaves out short secrets.
		for _, value := range secretsOf(o.login) {
			message = strings.ReplaceAll(message, value, redacted)
		}
	}
	switch {
	case o.unsealErr != nil:
		return message + " (the credentials in the repository's URL were not used: " + o.unsealErr.Error() + ")"
	case strings.Contains(message, "terminal prompts disabled") && o.access.Member:
		return message + " (store a git credential of your own for this server, or put a token in the URL)"
	case strings.Contains(message, "terminal prompts disabled"):
		return message + " (give the host's user a credential helper, or put a token in the URL)"
	}
	return message
}

// A listing is what an origin has said of its refs.
type listing struct {
	// ids has the object of each ref, and under NAME^{} the commit of an annotated tag.
	ids map[string]string
	// head is the ref of the default branch.
	head string
}

// list asks for the refs that match any of the patterns.
func (o *origin) list(ctx context.Context, patterns ...string) (listing, error) {
	ctx, cancel := withTimeout(ctx, askTimeout, "asking "+o.target+" for its refs")
	defer cancel()
	out, err := command{origin: o}.run(ctx, append([]string{"ls-remote", "--symref", "--", o.target}, patterns...)...)
	if err != nil {
		return listing{}, err
	}
	l := listing{ids: map[string]string{}}
	for line := range strings.Lines(out) {
		value, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if isID(value) {
			l.ids[name] = value
		} else if name == "HEAD" {
			l.head = strings.TrimPrefix(value, "ref: ")
		}
	}
	return l, nil
}

// fetch brings objects and their history into dir. It writes no ref, and so takes no lock on one.
func (o *origin) fetch(ctx context.Context, dir gitDir, ids ...string) error {
	_, err := command{gitDir: dir, origin: o, stdin: lines(ids)}.run(ctx,
		"fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head",
		"--update-shallow", "--stdin", "--", o.target)
	return err
}

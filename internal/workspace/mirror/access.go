package mirror

import (
	"fmt"
	"net/url"
	"os"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Access is what one user may use of repositories.
type Access struct {
	// Member says that the user clones only what is listed.
	Member bool
	// HostKeys says that the credentials of the host's user may serve where the user has none.
	HostKeys bool
	// Login, if set, returns the user's own credential for a URL, or nil.
	Login func(repository string) (*url.Userinfo, error)
	// Name and Email are whom the user's commits name. They are empty if that is the host's user.
	Name, Email string
}

// Access returns what a user may use now.
func (s *Store) Access(user string) (Access, error) { return s.config.Access(user) }

// isRouteVariable matches what git needs to reach a server at all.
var isRouteVariable = matcher(`^(PATH|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE|GIT_SSL_CA(INFO|PATH))=`)

// chooseCredentials takes those in the repository's URL, or else the user's own, or else the host's.
func (o *origin) chooseCredentials(a address) error {
	if !isWhole(o.login) && o.access.Login != nil && (a.scheme == "http" || a.scheme == "https") {
		own, err := o.access.Login(a.text)
		if err != nil {
			return err
		}
		if own != nil {
			o.login, o.unsealErr = own, nil
		}
	}
	// A header, a .netrc or a rewritten address of the host's would win over a member's own login.
	o.hostKeys = o.access.HostKeys && (!o.access.Member || !isWhole(o.login))
	if a.scheme == "ssh" && !o.hostKeys {
		return fmt.Errorf("%w: SSH would use the host's keys, which this user may not; "+
			"use the repository's https URL with a git credential of your own", session.ErrForbidden)
	}
	return nil
}

// environ returns the variables of a git that reaches an origin.
func (o *origin) environ(a address) []string {
	const protocols = "GIT_ALLOW_PROTOCOL=file:git:http:https"
	switch {
	case a.local():
		// The hooks of a folder get no secret.
		return append(slices.DeleteFunc(slices.Clone(o.secrets.Environ()), isForeignVariable), protocols+":ssh")
	case o.hostKeys:
		// The user's credential helpers may need a cloud's keys.
		return append(slices.DeleteFunc(os.Environ(), isForeignVariable), protocols+":ssh")
	}
	route := slices.DeleteFunc(os.Environ(), func(variable string) bool { return !isRouteVariable(variable) })
	// Without a HOME, curl would find the host's .netrc by its account.
	return append(route, protocols, "HOME="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
}

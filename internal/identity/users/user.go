package users

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxDirectories bounds a user's grants, and maxPathBytes each of them.
	maxDirectories = 64
	maxPathBytes   = 4096
)

// Role says what a user may do. Its values are stored.
type Role string

// The roles.
const (
	// Member sees only their own things, and works only where they have been let.
	Member Role = "member"
	// Admin can do all that the password's holder can.
	Admin Role = "admin"
)

// User is a person or a program that may use the host. It is stored as JSON.
type User struct {
	// ID is the name, or "name~2" and so on for its later holders.
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Created time.Time `json:"created,omitzero"`
	// Directories are those that an admin has granted: real paths, sorted.
	Directories []string `json:"directories,omitempty"`
	// HostKeys says whether the host's keys, for providers and git, may be used. Nil follows the default.
	HostKeys *bool     `json:"hostKeys,omitempty"`
	Limits   OwnLimits `json:"limits,omitzero"`
	// Issuer and Subject are those of the OIDC account that signs in as this user, if any does.
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Unvetted marks a user whom an issuer has let in with no group required.
	Unvetted bool `json:"unvetted,omitempty"`
	// Removed is set once and for good. Such a user has no tokens and no rights.
	Removed *Removal `json:"removed,omitempty"`
}

// Removal is the mark that a user has been removed, and how far the work that follows has come.
type Removal struct {
	At time.Time `json:"at"`
	// Erase asks for the user's data to be erased too.
	Erase   bool `json:"erase,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	Erased  bool `json:"erased,omitempty"`
}

// Limits bound what one user may use. A field that is zero sets no limit.
type Limits struct {
	Day, Month session.Budget
	// Running is how many sessions may run at once.
	Running   int
	DiskBytes int64
}

// OwnLimits are the [Limits] that are set for one user. A nil field follows the default.
type OwnLimits struct {
	Day       *session.Budget `json:"day,omitempty"`
	Month     *session.Budget `json:"month,omitempty"`
	Running   *int            `json:"running,omitempty"`
	DiskBytes *int64          `json:"diskBytes,omitempty"`
}

// Defaults are the settings under the config's key "users". They do not bind the built-in admin.
type Defaults struct {
	Limits
	// Directories are granted to every member, besides their own.
	Directories []string
	// HostKeys, if nil, lets all use the host's keys but members who are [User.Unvetted].
	HostKeys *bool
}

// Rights are what a user may do now, with the defaults applied. The zero value allows no place and no key.
type Rights struct {
	Admin bool
	// Directories are where a member may work, besides managed workspaces. They must not be changed.
	Directories []string
	HostKeys    bool
	Limits
}

func (d Defaults) rightsOf(u *User) Rights {
	if u.Removed != nil {
		return Rights{}
	}
	if u.ID == builtIn.ID {
		d = Defaults{}
	}
	admin := u.Role == Admin
	return Rights{
		Admin:       admin,
		Directories: sortedSet(slices.Concat(u.Directories, d.Directories)),
		HostKeys:    valueOr(u.HostKeys, admin || valueOr(d.HostKeys, !u.Unvetted)),
		Limits: Limits{
			Day:       valueOr(u.Limits.Day, d.Day),
			Month:     valueOr(u.Limits.Month, d.Month),
			Running:   valueOr(u.Limits.Running, d.Running),
			DiskBytes: valueOr(u.Limits.DiskBytes, d.DiskBytes),
		},
	}
}

func valueOr[T any](set *T, otherwise T) T {
	if set == nil {
		return otherwise
	}
	return *set
}

func sortedSet(texts []string) []string {
	return slices.Clip(slices.Compact(slices.Sorted(slices.Values(texts))))
}

// settle checks what an admin has set, and puts the directories in their stored form.
func (u *User) settle() error {
	var directories []string
	for _, path := range u.Directories {
		if !filepath.IsAbs(path) || len(path) > maxPathBytes || strings.Contains(path, "\x00") {
			return invalid("a granted directory must be an absolute path, and %.100q is not", path)
		}
		directories = append(directories, filepath.Clean(path))
	}
	u.Directories = sortedSet(directories)
	limits := Defaults{}.rightsOf(u).Limits
	switch {
	case u.Role != Member && u.Role != Admin:
		return invalid("a role is %q or %q, and not %.40q", Member, Admin, u.Role)
	case u.ID == builtIn.ID && (u.Role != Admin || u.Removed != nil):
		return invalid("%q is whoever has the host's password, and stays an admin", u.Name)
	case len(u.Directories) > maxDirectories:
		return invalid("a user can be granted at most %d directories", maxDirectories)
	case negative(limits.Day) || negative(limits.Month) || limits.Running < 0 || limits.DiskBytes < 0:
		return invalid("a limit cannot be negative, and 0 is no limit")
	}
	return nil
}

func negative(b session.Budget) bool { return b.Cost < 0 || min(b.Tokens, b.Steps, b.TimeMs) < 0 }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", session.ErrInvalid, fmt.Errorf(format, args...))
}

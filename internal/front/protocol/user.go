package protocol

import "github.com/troupe/troupe/actors/session"

// The tags of the errors about users and tokens.
const (
	TagUserNotFound  = "UserNotFoundError"
	TagTokenNotFound = "TokenNotFoundError"
)

// UserInfo is a user of a host, with the host's defaults applied.
type UserInfo struct {
	// ID is the name, or "name~2" and so on for its later holders.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Role is "member" or "admin".
	Role    string         `json:"role"`
	Created session.Millis `json:"created,omitempty"`
	Removed session.Millis `json:"removed,omitempty"`
	// Stopping and Erasing say that a removal is still under way, and Erased that the user's data is gone.
	Stopping bool `json:"stopping,omitempty"`
	Erasing  bool `json:"erasing,omitempty"`
	Erased   bool `json:"erased,omitempty"`
	// Directories are where a member may work, besides managed workspaces.
	Directories []string `json:"directories"`
	// HostKeys says whether the user's work may use the host's keys.
	HostKeys bool       `json:"hostKeys"`
	Limits   UserLimits `json:"limits"`
	// Defaults names the settings that follow the host's config, as [UserChange.Reset] does.
	Defaults []string `json:"defaults"`
	// Issuer and Subject name the OIDC account that signs in as the user.
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
}

// UserLimits bound what one user may use. Zero is no limit. A change leaves nil fields as they are.
type UserLimits struct {
	Day   *session.Budget `json:"day,omitempty"`
	Month *session.Budget `json:"month,omitempty"`
	// Running is how many sessions may run at once.
	Running   *int   `json:"running,omitempty"`
	DiskBytes *int64 `json:"diskBytes,omitempty"`
}

// UserChange changes a user's settings. What it leaves out stays as it is.
type UserChange struct {
	Role string `json:"role,omitempty"`
	// Directories replaces the user's own grants. Grant adds to them, and Withdraw takes away.
	Directories []string   `json:"directories,omitzero"`
	Grant       []string   `json:"grant,omitempty"`
	Withdraw    []string   `json:"withdraw,omitempty"`
	HostKeys    *bool      `json:"hostKeys,omitempty"`
	Limits      UserLimits `json:"limits,omitzero"`
	// Reset returns settings to the host's defaults: "hostKeys", "day", "month", "running" or "diskBytes".
	Reset []string `json:"reset,omitempty"`
}

// NewUser adds a user, who is a member unless the role says otherwise.
type NewUser struct {
	Name string `json:"name"`
	UserChange
}

// Token describes one of a user's tokens.
type Token struct {
	ID string `json:"id"`
	// Token is the secret. Only the answer that makes the token has it.
	Token   string         `json:"token,omitempty"`
	Label   string         `json:"label"`
	Created session.Millis `json:"created"`
	Expires session.Millis `json:"expires,omitempty"`
	// Parent is the id of the token that has made this one, and that it ends with.
	Parent string `json:"parent,omitempty"`
	// Kind says which way of signing in has made the token, if any has.
	Kind string `json:"kind,omitempty"`
}

// NewToken asks for a token. Without an expiry it lasts until it is revoked.
type NewToken struct {
	Label string `json:"label,omitempty"`
	// Expires is a time, and ExpiresIn a number of seconds from now. At most one may be set.
	Expires   *session.Millis `json:"expires,omitempty"`
	ExpiresIn *int64          `json:"expiresIn,omitempty"`
}

// Me is the user who has asked.
type Me struct {
	UserInfo
	// Token is the one in use. It is nil for the password.
	Token *Token `json:"token,omitempty"`
}

package wire

import (
	"encoding/json"
	"net/url"
	"regexp"
)

// The relay's routes. The two sockets take their credential in the query, and
// the others take a bearer token.
const (
	PathHost      = "/api/user/cli"         // ?token&connectionId
	PathViewer    = "/api/user/web"         // ?ticket&connectionId
	PathUser      = "/api/user"             // GET, answered with User
	PathTicket    = "/api/user/web-ticket"  // POST, answered with Ticket
	PathSessions  = "/api/sessions/active"  // GET, answered with Sessions
	PathInstances = "/api/instances/active" // GET, answered with Instances
	PathRegister  = "/api/session"          // POST Register, answered with Registered
)

// PathTitle is where a [Title] is posted. It is answered with [Titled].
func PathTitle(sessionID string) string { return PathSession(sessionID) + "/title" }

// PathRenameNotify is where a viewer posts a [Title] for the session's owner to
// adopt. It is answered with [Notified].
func PathRenameNotify(sessionID string) string { return PathSession(sessionID) + "/rename-notify" }

// PathIngest is the IngestPath that Troupe's relay hands out.
func PathIngest(sessionID string) string { return PathSession(sessionID) + "/ingest" }

// PathSession is the path of a registered session. GET returns [Stored], and DELETE removes
// it.
func PathSession(sessionID string) string { return PathRegister + "/" + url.PathEscape(sessionID) }

// A Failure is the body of every response whose status is not 200.
type Failure struct {
	Success bool   `json:"success"`
	Error   string `json:"error"`
}

// The values of [Failure.Error] that a host acts on.
const (
	InvalidBody     = "Invalid body"              // 400
	NotAMember      = "organization_not_a_member" // 403, from the ingest route
	SessionNotFound = "session_not_found"         // 404: it is not registered
)

// A User is the account that a token belongs to.
type User struct {
	Name          string   `json:"name"`
	Organizations []string `json:"organizations"`
}

// Stored is what the relay keeps of a registered session.
type Stored struct {
	ID    string `json:"id"`
	Title string `json:"title,omitzero"`
	OrgID string `json:"orgId,omitzero"`
}

// A Ticket admits one viewer's connection until ExpiresAt, in epoch seconds.
type Ticket struct {
	Ticket    string `json:"ticket"`
	ExpiresAt int64  `json:"expiresAt"`
}

// Instances lists the connected hosts that describe themselves.
type Instances struct {
	Instances []Instance `json:"instances"`
}

// Register tells the relay of a session. Repeating it changes nothing.
type Register struct {
	SessionID string `json:"sessionId"`
}

// Registered answers [Register].
type Registered struct {
	ID         string `json:"id"`
	IngestPath string `json:"ingestPath"`
	// AccountID is the user's default organization, if there is one.
	AccountID string `json:"accountId,omitzero"`
}

// Ingest is what a host posts to a session's IngestPath.
type Ingest struct {
	Data []Item `json:"data"`
}

// An Item is a fact about a session. The relay reads those of type [ItemMeta].
type Item struct {
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
}

// ItemMeta is the type of an item whose data is a [Meta].
const ItemMeta = "kilo_meta"

// Meta assigns a session to an organization.
type Meta struct {
	OrgID string `json:"orgId,omitzero"`
}

// A Title renames a session. A generated title replaces only a default one; see
// [IsDefaultTitle].
type Title struct {
	Title     string `json:"title"`
	Generated bool   `json:"generated"`
}

// Titled answers a [Title].
type Titled struct {
	Title   string `json:"title,omitzero"`
	Applied bool   `json:"applied"`
}

// Notified says whether a session's owner was connected, and so was told at once.
type Notified struct {
	Delivered bool `json:"delivered"`
}

var defaultTitle = regexp.MustCompile(`^(New|Child) session - \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`)

// IsDefaultTitle reports whether a title is empty, or is the placeholder that a new session
// gets.
func IsDefaultTitle(title string) bool { return title == "" || defaultTitle.MatchString(title) }

package uplink

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/relay/wire"
)

// Options configure an uplink. URL and Token are required.
type Options struct {
	// URL is the relay's base, with the scheme http or https.
	URL   string
	Token string
	// Org is the organization of the sessions whose metadata names none.
	Org string
	// Directory is where a new session starts, unless a viewer names a sibling. The
	// default is the working directory.
	Directory string
	// Session, if set, makes the host interactive: it offers only that session and
	// those that viewers create, and [Run] ends once they have exited them all.
	Session string
	// Version is Troupe's own, for viewers.
	Version string
	Logger  *zap.Logger
	// Timing replaces the default intervals and timeouts, unless it is zero.
	Timing Timing
}

// Timing holds an uplink's intervals and timeouts.
type Timing struct {
	// Heartbeat is the time between regular heartbeats.
	Heartbeat time.Duration
	// HeartbeatGap is the least time before a heartbeat that only reports a change.
	HeartbeatGap time.Duration
	// Silence is how long the relay may send nothing before the connection is closed.
	Silence time.Duration
	// BatchGap is the least time between batches of events.
	BatchGap time.Duration
	// InterruptRepeat is how often an interrupt is repeated while it waits for earlier commands.
	InterruptRepeat time.Duration
	// Status is how long a heartbeat waits for the sessions' statuses.
	Status time.Duration
	// Stop is how long an interrupt waits for the work to stop.
	Stop time.Duration
	// Redial is the backoff between connections, and Retry that between tries of a request.
	Redial backoff.Policy
	Retry  backoff.Policy
}

var defaultTiming = Timing{
	Heartbeat:       wire.HeartbeatInterval,
	HeartbeatGap:    250 * time.Millisecond,
	Silence:         wire.SilenceTimeout,
	BatchGap:        20 * time.Millisecond,
	InterruptRepeat: 500 * time.Millisecond,
	Status:          requestTimeout / 2,
	Stop:            requestTimeout,
	Redial:          backoff.Policy{Min: wire.MinRedial, Max: wire.MaxRedial},
	Retry:           backoff.Policy{Min: time.Second, Max: time.Minute},
}

// requestTimeout bounds one request to the relay, and one read of a session.
const requestTimeout = 10 * time.Second

// Check returns what is wrong with the URL or the token.
func (o Options) Check() error {
	base, err := url.Parse(o.URL)
	switch {
	case err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https"):
		return errors.New("the relay's URL must begin with http:// or https://")
	case base.User != nil || strings.ContainsAny(o.URL, "?#"):
		return errors.New("the relay's URL may hold no password, query or fragment: the token goes in TROUPE_RELAY_TOKEN")
	case o.Token == "":
		return errors.New("a relay needs a token in TROUPE_RELAY_TOKEN")
	case strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("TROUPE_RELAY_TOKEN holds a space or a character that no token has")
	}
	return nil
}

package relay

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// tickets are short-lived secrets that work once. A browser cannot set a header on a
// WebSocket, so it puts a ticket in the URL instead of its token. Tickets are not stored: a
// restart loses them, along with the sockets.
type tickets struct {
	mu     sync.Mutex
	unused map[string]ticket
	// newest has each user's last maxTickets secrets, used or not.
	newest map[string][]string
}

type ticket struct {
	token   store.Token
	expires time.Time
}

func (ts *tickets) issue(t store.Token) wire.Ticket {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.unused == nil {
		ts.unused = map[string]ticket{}
		ts.newest = map[string][]string{}
	}
	secret := rand.Text()
	expires := time.Now().Add(wire.TicketLifetime)
	newest := ts.newest[t.User]
	if len(newest) == maxTickets {
		delete(ts.unused, newest[0])
		newest = newest[1:]
	}
	ts.unused[secret] = ticket{token: t, expires: expires}
	ts.newest[t.User] = append(newest, secret)
	return wire.Ticket{Ticket: secret, ExpiresAt: expires.Unix()}
}

// redeem uses up a ticket, and returns the token that it was issued for.
func (ts *tickets) redeem(secret string) (store.Token, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, ok := ts.unused[secret]
	delete(ts.unused, secret)
	return t.token, ok && time.Now().Before(t.expires)
}

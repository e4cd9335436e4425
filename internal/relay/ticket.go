package relay

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// tickets stand in for tokens in the address of a browser's socket, which can
// carry no header. They are lost in a restart, as the sockets are.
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
		ts.unused, ts.newest = map[string]ticket{}, map[string][]string{}
	}
	secret, expires := rand.Text(), time.Now().Add(wire.TicketLifetime)
	newest := ts.newest[t.User]
	if len(newest) == maxTickets {
		delete(ts.unused, newest[0])
		newest = newest[1:]
	}
	ts.unused[secret], ts.newest[t.User] = ticket{t, expires}, append(newest, secret)
	return wire.Ticket{Ticket: secret, ExpiresAt: expires.Unix()}
}

// redeem returns the token that a ticket was issued to, once.
func (ts *tickets) redeem(secret string) (store.Token, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, ok := ts.unused[secret]
	delete(ts.unused, secret)
	return t.token, ok && time.Now().Before(t.expires)
}

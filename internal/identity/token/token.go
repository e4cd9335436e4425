// Package token is what a host and a relay share in knowing their users: the rule for
// names, the form of a token, and the slowing of wrong guesses.
//
// It guarantees that a token has 128 random bits, that nothing which is stored of it gives
// it away, and that a [Throttle] takes the same memory however many addresses guess.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// Prefix lets people, secret scanners and redaction know a token when they see one.
	Prefix = "trp_"
	// Length is that of a whole token.
	Length = len(Prefix) + randomLength

	// The part after the prefix is what [rand.Text] returns.
	randomLength = 26
	alphabet     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"

	// idLength is how many hex digits of a token's hash make up its id.
	idLength      = 12
	maxLabelRunes = 100
)

// The reasons why a token lets nobody in.
var (
	ErrUnknown = errors.New("the token is wrong, or has been revoked")
	ErrExpired = errors.New("the token has expired")
)

// Info is what may be shown of a token. It is stored as JSON, by hosts and by relays.
type Info struct {
	// ID names the token in lists and logs.
	ID     string    `json:"id"`
	Label  string    `json:"label,omitzero"`
	Issued time.Time `json:"issued"`
	// Expires is zero if the token lasts until it is revoked.
	Expires time.Time `json:"expires,omitzero"`
}

// Expired reports whether the token's time is up.
func (t Info) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// New makes a token. The label may be empty, and expires zero. Store the secret's [Hash], never the secret.
func New(label string, expires time.Time) (t Info, secret string, err error) {
	t = Info{Label: label, Issued: time.Now().UTC(), Expires: expires.UTC()}
	switch {
	case utf8.RuneCountInString(label) > maxLabelRunes || strings.ContainsFunc(label, unprintable):
		return Info{}, "", fmt.Errorf("a token's label must be one line of up to %d printable characters", maxLabelRunes)
	case t.Expired(t.Issued):
		return Info{}, "", fmt.Errorf("the token would have expired already, at %s", t.Expires.Format(time.RFC3339))
	case t.Expires.Year() > 9999: // JSON has no later time.
		return Info{}, "", errors.New("a token must expire before the year 10000, or never")
	}
	secret = Prefix + rand.Text()[:randomLength]
	t.ID = ID(secret)
	return t, secret, nil
}

func unprintable(r rune) bool { return !unicode.IsGraphic(r) }

// Hash returns what a token is stored and found by. A slow hash would add nothing, since a token is random.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// ID returns a token's id, given either that or the token itself.
func ID(idOrSecret string) string {
	if strings.HasPrefix(idOrSecret, Prefix) {
		return Hash(idOrSecret)[:idLength]
	}
	return idOrSecret
}

// Is reports whether text has the form of a token.
func Is(text string) bool {
	random, found := strings.CutPrefix(text, Prefix)
	return found && IsRandom(random)
}

// Begins reports whether more text could make text a token.
func Begins(text string) bool {
	random, found := strings.CutPrefix(text, Prefix)
	if !found {
		return strings.HasPrefix(Prefix, text)
	}
	return len(random) < randomLength && strings.Trim(random, alphabet) == ""
}

// IsRandom reports whether text has the form of what [rand.Text] returns, which nobody can guess.
func IsRandom(text string) bool {
	return len(text) == randomLength && strings.Trim(text, alphabet) == ""
}

// Bearer returns the token in a request's Authorization header, or "".
func Bearer(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`) })

// CheckName returns why no user may have a name, or nil.
func CheckName(name string) error {
	if !validName().MatchString(name) {
		return fmt.Errorf(`%.70q is not a user's name: use up to 64 letters, digits and "._@-", with a letter or digit first`, name)
	}
	return nil
}

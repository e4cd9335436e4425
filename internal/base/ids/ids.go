// Package ids makes identifiers in the form that OpenCode's clients expect: a
// prefix, 12 hex digits of time and 14 base-62 characters.
//
// New and NewSession never repeat. Derive is a pure function, so that a
// replayed decision names the same things.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"sync/atomic"
	"time"
)

// MaxLength bounds an id that a client chooses.
const MaxLength = 256

const (
	alphabet   = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	tailLength = 14
	// perMilli is how many ids of one millisecond sort in the order in which they were made.
	perMilli = 4096
)

var counter atomic.Uint64

// New returns a fresh id, such as New("msg_").
func New(prefix string) string {
	return random(prefix, stamp(time.Now().UnixMilli(), counter.Add(1)))
}

// NewSession returns a fresh session id. Newer ones sort first.
func NewSession() string {
	return random("ses_", ^stamp(time.Now().UnixMilli(), counter.Add(1)))
}

// Derive returns the id of the nth thing in scope, made at the given time.
func Derive(prefix string, unixMilli int64, scope string, n uint64) string {
	seed := binary.BigEndian.AppendUint64(append(make([]byte, 0, 64), scope...), n)
	sum := sha256.Sum256(seed)
	return format(prefix, stamp(unixMilli, n), sum[:tailLength])
}

// Valid reports whether id begins with prefix, fits MaxLength and holds only
// characters that are safe in a URL's path, a log line and a shell command.
func Valid(prefix, id string) bool {
	if len(id) > MaxLength || !strings.HasPrefix(id, prefix) {
		return false
	}
	return !strings.ContainsFunc(id, func(r rune) bool {
		return !strings.ContainsRune(alphabet+"_-:.@+=,%", r)
	})
}

func stamp(unixMilli int64, n uint64) uint64 { return uint64(unixMilli)*perMilli + n%perMilli }

func random(prefix string, stamp uint64) string {
	var tail [tailLength]byte
	rand.Read(tail[:])
	return format(prefix, stamp, tail[:])
}

func format(prefix string, stamp uint64, tail []byte) string {
	var when [8]byte
	binary.BigEndian.PutUint64(when[:], stamp)
	id := hex.AppendEncode(append(make([]byte, 0, 40), prefix...), when[2:])
	for _, b := range tail {
		id = append(id, alphabet[int(b)%len(alphabet)])
	}
	return string(id)
}

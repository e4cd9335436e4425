package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

const (
	// KeyFile is the name of a single node's key in its data folder. Backups leave it out.
	KeyFile = "seal.key"

	keySize   = 32
	keyIDSize = 4
)

var (
	// ErrOtherKey is a value that was sealed on another host, or under another cluster secret.
	ErrOtherKey = errors.New("sealed with a key that this host does not have")
	// ErrNoKey refuses a value that the other nodes of a cluster could not open.
	ErrNoKey = errors.New("the nodes share no key to encrypt secrets with; set TROUPE_CLUSTER_SECRET to the same value on every node")
)

// A Sealer encrypts the secrets that must be stored, with AES-GCM. It is safe for concurrent use.
type Sealer struct {
	path string

	mu       sync.Mutex
	material string // read from path on first use
}

// NewSealer returns a Sealer whose key derives from a secret that all nodes share. If that is
// empty, the Sealer refuses with [ErrNoKey].
func NewSealer(shared string) *Sealer { return &Sealer{material: shared} }

// NewFileSealer returns a Sealer whose key is in a file, which its first use creates.
func NewFileSealer(path string) *Sealer { return &Sealer{path: path} }

// Seal returns the key's id and the encrypted value, as text. It opens only for the same purpose.
func (s *Sealer) Seal(value, purpose string) (string, error) {
	id, aead, err := s.key()
	if err != nil {
		return "", err
	}
	return id + "." + base64.RawURLEncoding.EncodeToString(aead.Seal(nil, nil, []byte(value), []byte(purpose))), nil
}

// Open returns the value that [Sealer.Seal] was given.
func (s *Sealer) Open(sealed, purpose string) (string, error) {
	id, aead, err := s.key()
	if err != nil {
		return "", err
	}
	encoded, ours := strings.CutPrefix(sealed, id+".")
	if !ours {
		return "", ErrOtherKey
	}
	encrypted, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return "", err
	}
	value, err := aead.Open(nil, nil, encrypted, []byte(purpose))
	return string(value), err
}

func (s *Sealer) key() (id string, aead cipher.AEAD, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.material == "" && s.path == "" {
		return "", nil, ErrNoKey
	}
	if s.material == "" {
		s.material, err = readOrCreateKey(s.path)
		if err != nil {
			return "", nil, fmt.Errorf("the key that seals credentials: %w", err)
		}
	}
	derived, err := hkdf.Key(sha256.New, []byte(s.material), nil, "troupe sealed secrets", keySize+keyIDSize)
	if err != nil {
		return "", nil, err
	}
	block, err := aes.NewCipher(derived[:keySize])
	if err != nil {
		return "", nil, err
	}
	aead, err = cipher.NewGCMWithRandomNonce(block)
	return hex.EncodeToString(derived[keySize:]), aead, err
}

func readOrCreateKey(path string) (string, error) {
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if key := strings.TrimSpace(string(stored)); key != "" {
		return key, nil
	}
	key := rand.Text() + rand.Text()
	if err := atomicfile.Write(path, []byte(key+"\n"), 0o600); err != nil {
		return "", err
	}
	if err := atomicfile.SyncDir(filepath.Dir(path)); err != nil {
		return "", err
	}
	return key, nil
}

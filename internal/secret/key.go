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
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/text"
)

const (
	// KeyFile is the name of a single node's keys in its data folder, one a line. Backups leave it out.
	KeyFile = "seal.key"
	// KeyVariable gives a host its key in place of the file, and OldKeyVariable the one before it.
	KeyVariable    = "TROUPE_SEAL_KEY"
	OldKeyVariable = "TROUPE_OLD_SEAL_KEY"

	// minKeyLength keeps out a key that could be guessed from a backup.
	minKeyLength = 16

	// retiredMark begins a line of the file that has an earlier key, sealed with one above it.
	retiredMark = "retired "

	keySize   = 32
	keyIDSize = 4
)

// Keys says where a node's keys are.
type Keys struct {
	// Given are those from the environment and the cluster's secret, the newest first.
	Given []string
	// File need not exist. Its keys seal only on a single node that has been given none.
	File string
	// Shared says that other nodes must be able to open what this one seals.
	Shared bool

	// retired has the lines of earlier keys that came with those in Given.
	retired []string
}

// KeysOf returns the keys that the environment gives the host in a data folder.
func KeysOf(dataDir string, getenv func(string) string) (Keys, error) {
	keys := Keys{File: filepath.Join(dataDir, KeyFile)}
	for _, name := range []string{KeyVariable, OldKeyVariable} {
		// The variable may hold all the text of a key file.
		parts := strings.Split(text.Decode([]byte(getenv(name))), "\n"+retiredMark)
		material := strings.TrimSpace(parts[0])
		switch {
		case material == "":
			continue
		case len(material) < minKeyLength:
			return Keys{}, fmt.Errorf("%s must have at least %d characters; `openssl rand -hex 32` makes a good one", name, minKeyLength)
		case name == OldKeyVariable && len(keys.Given) == 0:
			return Keys{}, fmt.Errorf("%s is set, but %s is not", OldKeyVariable, KeyVariable)
		}
		keys.Given = append(keys.Given, material)
		for _, sealed := range parts[1:] {
			keys.retired = append(keys.retired, retiredMark+strings.TrimSpace(sealed))
		}
	}
	return keys, nil
}

// InCluster returns k for a node of a cluster. Its secret, which may be empty, is the oldest key.
func (k Keys) InCluster(secret string) Keys {
	k.Shared = true
	if secret != "" {
		k.Given = append(slices.Clip(k.Given), secret)
	}
	return k
}

// Exist reports whether there is a key, and so whether anything may have been sealed.
func (k Keys) Exist() bool {
	held, _ := k.read() // A file that cannot be read is reported when it is needed.
	return len(held) > 0
}

func (k Keys) inFile() bool { return !k.Shared && len(k.Given) == 0 }

// read returns the keys, the newest first.
func (k Keys) read() (held []key, err error) {
	for _, material := range k.Given {
		held = append(held, derive(material, true))
	}
	lines, err := k.lines()
	for _, line := range slices.Concat(k.retired, lines) {
		sealed, isRetired := strings.CutPrefix(line, retiredMark)
		if !isRetired {
			held = append(held, derive(line, k.inFile()))
			continue
		}
		for _, successor := range held {
			if derived, err := successor.open(sealed, retiredPurpose); err == nil {
				held = append(held, key{derived: derived})
				break
			}
		}
	}
	return held, err
}

func (k Keys) lines() (lines []string, err error) {
	stored, err := os.ReadFile(k.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the key that seals secrets: %w", err)
	}
	for line := range strings.Lines(text.Decode(stored)) {
		if material := strings.TrimSpace(line); material != "" {
			lines = append(lines, material)
		}
	}
	return lines, nil
}

// add puts a new key at the top of the file.
func (k Keys) add() (key, error) {
	lines, err := k.lines()
	if err != nil {
		return key{}, err
	}
	material := rand.Text() + rand.Text()
	return derive(material, true), k.write(slices.Insert(lines, 0, material))
}

// retire leaves the file's other keys in it only sealed with next, if that is where the keys are.
// So one copy of the file opens the earlier backups too, and an earlier copy opens no later one.
func (k Keys) retire(next key) error {
	if !k.inFile() {
		return nil
	}
	held, err := k.read()
	if err != nil {
		return err
	}
	lines, err := k.lines()
	if err != nil {
		return err
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return derive(line, true) != next })
	for _, old := range held[:min(len(held), maxRetired)] {
		if old.id() != next.id() {
			lines = append(lines, retiredMark+next.seal(old.derived, retiredPurpose))
		}
	}
	return k.write(lines)
}

func (k Keys) write(lines []string) error {
	err := atomicfile.Write(k.File, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
	if err == nil {
		err = atomicfile.SyncDir(filepath.Dir(k.File))
	}
	if err != nil {
		return fmt.Errorf("the key that seals secrets: %w", err)
	}
	return nil
}

// A key is derived from what an operator holds, and does not give that away.
type key struct {
	// derived is the cipher's key, and then the id.
	derived string
	// seals is false for a key that only opens.
	seals bool
}

func derive(material string, seals bool) key {
	derived, _ := hkdf.Key(sha256.New, []byte(material), nil, "troupe sealed secrets", keySize+keyIDSize) // It fails only for other sizes.
	return key{derived: string(derived), seals: seals}
}

func (k key) id() string { return hex.EncodeToString([]byte(k.derived[keySize:])) }

func (k key) aead() cipher.AEAD {
	block, _ := aes.NewCipher([]byte(k.derived[:keySize])) // The size is right.
	aead, _ := cipher.NewGCMWithRandomNonce(block)         // The block is AES.
	return aead
}

func (k key) seal(value, purpose string) string {
	return k.id() + "." + base64.RawURLEncoding.EncodeToString(k.aead().Seal(nil, nil, []byte(value), []byte(purpose)))
}

func (k key) open(sealed, purpose string) (string, error) {
	encrypted, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(sealed, k.id()+"."))
	if err != nil {
		return "", err
	}
	value, err := k.aead().Open(nil, nil, encrypted, []byte(purpose))
	return string(value), err
}

package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/troupe/troupe/internal/base/text"
)

// maxBytes limits a config and each file that it refers to.
const maxBytes = 1 << 20

var errTooLarge = fmt.Errorf("larger than the limit of %s", formatSize(maxBytes))

var errEncoding = errors.New("the text is not UTF-8; save the file as UTF-8")

// readFile reads the config that the user named, which may be a pipe. Its errors
// leave naming the path to the caller.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	return readLimited(f)
}

// readLimited fails if r holds more than maxBytes.
func readLimited(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if len(data) > maxBytes {
		return nil, errTooLarge
	}
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// decode returns the text of a file. It refuses NUL, which no setting holds, and
// which UTF-16 without a byte order mark and UTF-32 are full of.
func decode(data []byte) (string, error) {
	decoded := text.Decode(data)
	if strings.ContainsRune(decoded, 0) {
		return "", errEncoding
	}
	return decoded, nil
}

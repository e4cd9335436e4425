package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// maxBytes limits a config and each file that it refers to.
const maxBytes = 1 << 20

var errTooLarge = fmt.Errorf("larger than the limit of %s", formatSize(maxBytes))

// readFile reads at most maxBytes. Its errors leave naming the path to the caller.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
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

// decode returns the text of a file in UTF-8, UTF-16 or UTF-32, without its
// byte order mark. Without a mark, the zeros beside the first character tell.
func decode(data []byte) (string, error) {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	enc := encoding.Nop
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		enc = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM)
	case starts("\xff\xfe"), len(data) > 1 && data[0] != 0 && data[1] == 0:
		enc = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case starts("\xfe\xff"), len(data) > 1 && data[0] == 0 && data[1] != 0:
		enc = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	data, err := enc.NewDecoder().Bytes(data)
	return strings.TrimLeft(string(data), "\ufeff"), err
}

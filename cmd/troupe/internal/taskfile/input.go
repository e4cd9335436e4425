package taskfile

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/answer"
	"github.com/troupe/troupe/internal/base/text"
)

// maxInput bounds each file and piped input, as a host bounds a request.
const maxInput = 32 << 20

// ReadAll reads an input of up to 32 MiB. name is for the error.
func ReadAll(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInput+1))
	if len(data) > maxInput {
		return nil, fmt.Errorf("%s holds more than %d MiB", name, maxInput>>20)
	}
	return data, err
}

// ReadFile is [ReadAll] for a file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, path)
}

// Attach inlines a file, since the server may be on another machine.
func Attach(path string) (session.Attachment, error) {
	data, err := ReadFile(path)
	if err != nil {
		return session.Attachment{}, err
	}
	mime, _, _ := strings.Cut(http.DetectContentType(data), ";")
	if strings.HasPrefix(mime, "text/") {
		mime = "text/plain"
	}
	uri := "data:" + mime + ";base64," + base64.StdEncoding.EncodeToString(data)
	return session.Attachment{URI: uri, Name: filepath.Base(path)}, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode returns the text of a file, with plain line ends.
func decode(data []byte) (string, error) {
	content := lineEnds.Replace(text.Decode(data))
	if strings.HasPrefix(content, "PK\x03\x04") {
		return "", errors.New(`it is a workbook or an archive: save it as "CSV UTF-8"`)
	}
	number := 0
	for line := range strings.Lines(content) {
		number++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is not UTF-8 text: save the file as UTF-8", number)
		}
	}
	return content, nil
}

// schema returns a JSON Schema, which is given as it is or by the path of its file.
func (p *Parser) schema(value string) (json.RawMessage, error) {
	if strings.HasPrefix(value, "{") {
		return remember(&p.schemas, value, parseSchema)
	}
	return remember(&p.schemas, p.path(value), readSchema)
}

func readSchema(path string) (json.RawMessage, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	content, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	schema, err := parseSchema(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return schema, nil
}

// parseSchema also takes comments and trailing commas, as the config does.
func parseSchema(content string) (json.RawMessage, error) {
	schema, err := hujson.Minimize([]byte(content + "\n"))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	_, err = answer.Compile(schema)
	return schema, err
}

package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
)

// JSON writes v as one line. It also escapes the control characters that JSON
// allows unescaped, since a terminal would act on them.
func JSON(w io.Writer, v any) error {
	var raw bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var line bytes.Buffer
	for _, r := range raw.String() {
		if r != '\n' && unicode.IsControl(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := w.Write(line.Bytes())
	return err
}

package server

import (
	"io"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// NewLogger returns a logger that writes JSON lines, or lines for a person if
// readable is set. A line that cannot be written is dropped.
func NewLogger(w io.Writer, level zapcore.Level, readable bool) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.ISO8601TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(config)
	if readable {
		config.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05")
		config.EncodeLevel = zapcore.CapitalLevelEncoder
		config.ConsoleSeparator = " "
		encoder = zapcore.NewConsoleEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), level), zap.ErrorOutput(zapcore.AddSync(io.Discard)))
}

// RedactingWriter takes a host's secrets out of its log, whose lines quote plugins, MCP
// servers and collectors. Each write must be a whole line.
type RedactingWriter struct {
	Out io.Writer
	// redact is nil until the host starts.
	redact atomic.Pointer[func(string) string]
}

func (w *RedactingWriter) Write(line []byte) (int, error) {
	text := string(line)
	if redact := w.redact.Load(); redact != nil {
		text = (*redact)(text)
	}
	_, err := io.WriteString(w.Out, text)
	return len(line), err
}

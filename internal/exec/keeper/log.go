package keeper

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// maxLogLines bounds the lines that wait for a host. More are dropped.
const maxLogLines = 256

const (
	levelKey   = "level"
	messageKey = "msg"
)

// A logQueue holds the keeper's log until a host writes it into its own.
type logQueue chan []byte

func (q logQueue) Write(line []byte) (int, error) {
	select {
	case q <- bytes.Clone(line):
	default:
	}
	return len(line), nil
}

func (q logQueue) logger() *zap.Logger {
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		LevelKey:       levelKey,
		MessageKey:     messageKey,
		EncodeLevel:    zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(q), zap.DebugLevel))
}

// relog writes a line of the keeper's log to the host's.
func relog(log *zap.Logger, line []byte) {
	var entry map[string]any
	if json.Unmarshal(line, &entry) != nil {
		return
	}
	levelName, _ := entry[levelKey].(string)
	message, _ := entry[messageKey].(string)
	level, _ := zapcore.ParseLevel(levelName) // The default is info.
	var fields []zap.Field
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if key != levelKey && key != messageKey {
			fields = append(fields, zap.Any(key, entry[key]))
		}
	}
	log.Log(min(level, zap.ErrorLevel), message, fields...)
}

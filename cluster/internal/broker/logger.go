package broker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	// repeatInterval is how long a warning is not repeated.
	repeatInterval = time.Minute
	// maxWarnings bounds the different warnings in one such interval.
	maxWarnings = 256
)

// A repeatFilter keeps a lasting fault from flooding the log.
type repeatFilter struct {
	mu    sync.Mutex
	since time.Time
	seen  map[string]bool
}

// admit records a warning, and reports whether it is new enough to be logged.
func (f *repeatFilter) admit(warning string) bool {
	warning = counters.ReplaceAllString(warning, "")
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.since) >= repeatInterval {
		f.since = time.Now()
		f.seen = map[string]bool{}
	}
	if f.seen[warning] || len(f.seen) >= maxWarnings {
		return false
	}
	f.seen[warning] = true
	return true
}

// A serverLogger passes on what the embedded server logs.
type serverLogger struct {
	logger  *zap.Logger
	repeats repeatFilter
	// fatal takes the first error that the server cannot go on from.
	fatal chan error
}

func (l *serverLogger) Tracef(string, ...any) {}
func (l *serverLogger) Debugf(string, ...any) {}

func (l *serverLogger) Noticef(format string, v ...any) { l.logger.Sugar().Debugf(format, v...) }

func (l *serverLogger) Warnf(format string, v ...any) { l.log(zap.WarnLevel, format, v) }

func (l *serverLogger) Errorf(format string, v ...any) { l.log(zap.ErrorLevel, format, v) }

var (
	// routine matches warnings about what any start or stop of a voter causes.
	routine = regexp.MustCompile(`TLS Handshake First|Waiting for routing|not established contact with a meta leader|` +
		`Metalayer blocking snapshot|TLS handshake error: EOF|Error flushing|` +
		`Stream state outdated|prior state file|Catchup for stream .* resetting first sequence`)
	// network matches trouble with a connection, which is no fault of this node.
	network = regexp.MustCompile(` - [cr]id:\d+ - |connect to route`)
	// counters matches what differs between repeats, but spares hosts and names.
	counters = regexp.MustCompile(`[: (]\d+\b([^.]|$)|SHA-256: \w+`)
)

// explanations put the server's refusals in the terms of whoever runs the node.
var explanations = [][2]string{
	{"tls: bad certificate", wrongSecret},
	{"tls: unknown certificate authority", wrongSecret},
	{"tls: failed to verify certificate", wrongSecret},
	{"authentication error", wrongPeers},
	{"cluster name", wrongPeers},
}

const (
	wrongSecret = "refused a node with a different cluster secret or an untrusted certificate: "
	wrongPeers  = "refused a node with a different peer list: "
)

func (l *serverLogger) log(level zapcore.Level, format string, v []any) {
	text := fmt.Sprintf(format, v...)
	switch {
	case routine.MatchString(text):
		level = zap.DebugLevel
	case network.MatchString(text):
		level = zap.WarnLevel
		if i := slices.IndexFunc(explanations, func(e [2]string) bool { return strings.Contains(text, e[0]) }); i >= 0 {
			text = explanations[i][1] + text
		}
	}
	if l.logger.Core().Enabled(level) && l.repeats.admit(text) {
		l.logger.Log(level, text)
	}
}

func (l *serverLogger) Fatalf(format string, v ...any) {
	l.logger.Sugar().Errorf(format, v...)
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}

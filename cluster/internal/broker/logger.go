package broker

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// repeatInterval is how long a complaint is not repeated.
	repeatInterval = time.Minute
	// maxComplaints bounds the different complaints in one such interval.
	maxComplaints = 256
)

// A repeatFilter keeps a lasting fault from flooding the log.
type repeatFilter struct {
	mu    sync.Mutex
	since time.Time
	seen  map[string]bool
}

func (f *repeatFilter) admit(complaint string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.since) >= repeatInterval {
		f.since, f.seen = time.Now(), map[string]bool{}
	}
	if f.seen[complaint] || len(f.seen) >= maxComplaints {
		return false
	}
	f.seen[complaint] = true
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

func (l *serverLogger) Warnf(format string, v ...any) {
	if l.repeats.admit(format) {
		l.logger.Sugar().Warnf(format, v...)
	}
}

func (l *serverLogger) Errorf(format string, v ...any) { l.Warnf(format, v...) }

func (l *serverLogger) Fatalf(format string, v ...any) {
	l.logger.Sugar().Errorf(format, v...)
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}

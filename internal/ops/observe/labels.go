package observe

import (
	"strings"
	"sync"
)

const (
	// maxLabels bounds the models, and the tools, that have series of their own.
	// Clients and plugins choose their names.
	maxLabels = 128
	other     = "other"
)

// labels is the first maxLabels values that were seen.
type labels[T comparable] struct {
	mu   sync.Mutex
	seen map[T]bool
}

// admit reports whether value is one of them.
func (l *labels[T]) admit(value T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[value] || len(l.seen) == maxLabels {
		return l.seen[value]
	}
	if l.seen == nil {
		l.seen = map[T]bool{}
	}
	l.seen[value] = true
	return true
}

// validText makes a name fit for Prometheus and OTLP, which take only UTF-8.
func validText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

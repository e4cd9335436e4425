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

// labels remembers the first maxLabels values of a label. Any later one is counted as other.
type labels[T comparable] struct {
	mu   sync.Mutex
	seen map[T]bool
}

// admit adds value if there is room, and reports whether it has a series of its own.
func (l *labels[T]) admit(value T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[value] {
		return true
	}
	if len(l.seen) == maxLabels {
		return false
	}
	if l.seen == nil {
		l.seen = map[T]bool{}
	}
	l.seen[value] = true
	return true
}

// validText makes a name fit for Prometheus and OTLP, which take only UTF-8.
func validText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

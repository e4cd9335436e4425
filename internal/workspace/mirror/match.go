package mirror

import (
	"regexp"
	"sync"
)

// lazyRegexp compiles expr on first use, which keeps that out of the program's start.
func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// matcher returns a function that reports whether a text has a match of expr.
func matcher(expr string) func(string) bool {
	compiled := lazyRegexp(expr)
	return func(text string) bool { return compiled().MatchString(text) }
}

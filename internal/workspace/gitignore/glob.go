package gitignore

import "strings"

// A glob is a compiled pattern, with one segment for each name in a path. Git's
// globs match bytes, know POSIX classes and have no braces, which no glob library
// for Go gets right together.
type glob []segment

type segment struct {
	tokens []token
	// anyDepth marks "**", which matches any number of names.
	anyDepth bool
}

// A token is a star, one byte of a set, or one given byte.
type token struct {
	star    bool
	set     *byteSet
	literal byte
}

type byteSet [4]uint64

func (s *byteSet) has(b byte) bool { return s[b/64]&(1<<(b%64)) != 0 }

func (s *byteSet) addRange(low, high byte) {
	for b := int(low); b <= int(high); b++ {
		s[b/64] |= 1 << (b % 64)
	}
}

var anyByte = &byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

// classes gives each POSIX class as pairs of a first and a last byte.
var classes = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
}

// compile returns false for a malformed pattern, which in git matches nothing. With
// foldCase, the glob must be matched against lower-case text.
func compile(pattern string, foldCase bool) (glob, bool) {
	g := glob{{}}
	for pattern != "" {
		next, rest, ok := cutToken(pattern, foldCase)
		if !ok {
			return nil, false
		}
		pattern = rest
		if next.literal == '/' {
			g = append(g, segment{})
			continue
		}
		last := &g[len(g)-1]
		last.tokens = append(last.tokens, next)
	}
	for i := range g {
		g[i].anyDepth = len(g[i].tokens) > 1 && onlyStars(g[i].tokens)
	}
	if g[len(g)-1].anyDepth {
		// A final "**" matches what is inside a directory, but not the directory.
		g = append(g, segment{tokens: []token{{star: true}}})
	}
	return g, true
}

func cutToken(pattern string, foldCase bool) (t token, rest string, ok bool) {
	switch pattern[0] {
	case '*':
		return token{star: true}, pattern[1:], true
	case '?':
		return token{set: anyByte}, pattern[1:], true
	case '[':
		t.set, rest, ok = cutSet(pattern[1:], foldCase)
		return t, rest, ok
	}
	t.literal, rest, ok = cutByte(pattern)
	if foldCase {
		t.literal = lowerByte(t.literal)
	}
	return t, rest, ok
}

// cutByte takes one byte, which a backslash may precede.
func cutByte(pattern string) (b byte, rest string, ok bool) {
	pattern = strings.TrimPrefix(pattern, `\`)
	if pattern == "" {
		return 0, "", false
	}
	return pattern[0], pattern[1:], true
}

// cutSet takes what follows an opening bracket, up to the closing one.
func cutSet(pattern string, foldCase bool) (set *byteSet, rest string, ok bool) {
	negated := strings.HasPrefix(pattern, "!") || strings.HasPrefix(pattern, "^")
	if negated {
		pattern = pattern[1:]
	}
	set = new(byteSet)
	// The first member may itself be a closing bracket.
	for first := true; first || !strings.HasPrefix(pattern, "]"); first = false {
		pattern, ok = cutMember(set, pattern)
		if !ok {
			return nil, "", false
		}
	}
	for b := byte('A'); foldCase && b <= 'Z'; b++ {
		if set.has(b) {
			set.addRange(lowerByte(b), lowerByte(b))
		}
	}
	if negated {
		for i := range set {
			set[i] = ^set[i]
		}
	}
	return set, pattern[1:], true
}

// cutMember adds a class, a range or a byte to set.
func cutMember(set *byteSet, pattern string) (rest string, ok bool) {
	if inner, opens := strings.CutPrefix(pattern, "[:"); opens {
		inner, rest, closes := strings.Cut(inner, "]")
		if name, isClass := strings.CutSuffix(inner, ":"); isClass && closes {
			ranges, known := classes[name]
			for ; ranges != ""; ranges = ranges[2:] {
				set.addRange(ranges[0], ranges[1])
			}
			return rest, known
		}
	}
	low, rest, ok := cutByte(pattern)
	set.addRange(low, low)
	if strings.HasPrefix(rest, "-") && !strings.HasPrefix(rest, "-]") {
		var high byte
		high, rest, ok = cutByte(rest[1:])
		set.addRange(low, high)
	}
	return rest, ok
}

func onlyStars(tokens []token) bool {
	for _, t := range tokens {
		if !t.star {
			return false
		}
	}
	return true
}

// matches reports whether g matches path, which has no slash at either end. After a
// mismatch it backtracks only to the latest "**". That is enough, and keeps the time polynomial.
func (g glob) matches(path string) bool {
	var at, offset int
	retryAt, retryOffset := -1, 0
	for offset <= len(path) {
		name, _, _ := strings.Cut(path[offset:], "/")
		switch {
		case at < len(g) && g[at].anyDepth:
			at++
			retryAt, retryOffset = at, offset
		case at < len(g) && g[at].matches(name):
			at++
			offset += len(name) + 1
		case retryAt >= 0:
			passed, _, _ := strings.Cut(path[retryOffset:], "/")
			retryOffset += len(passed) + 1
			at, offset = retryAt, retryOffset
		default:
			return false
		}
	}
	return at == len(g)
}

// matches reports whether s matches one name. It backtracks to the latest star, like [glob.matches].
func (s segment) matches(name string) bool {
	var at, offset int
	retryAt, retryOffset := -1, 0
	for offset < len(name) {
		switch {
		case at < len(s.tokens) && s.tokens[at].star:
			at++
			retryAt, retryOffset = at, offset
		case at < len(s.tokens) && s.tokens[at].matches(name[offset]):
			at++
			offset++
		case retryAt >= 0:
			retryOffset++
			at, offset = retryAt, retryOffset
		default:
			return false
		}
	}
	return onlyStars(s.tokens[at:])
}

func (t token) matches(b byte) bool {
	if t.set != nil {
		return t.set.has(b)
	}
	return t.literal == b
}

func lowerByte(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// lower changes ASCII letters only, as git does.
func lower(s string) string {
	lowered := []byte(s)
	for i, b := range lowered {
		lowered[i] = lowerByte(b)
	}
	return string(lowered)
}

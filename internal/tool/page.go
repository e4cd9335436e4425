package tool

import (
	"strings"
)

// page collects the entries of a result, up to a number and a size.
type page struct {
	strings.Builder
	limit     int // entries
	room      int // bytes
	count     int
	truncated bool
}

// newPage returns a page that leaves room for the notes and for name.
func (env *Env) newPage(limit int, name string) *page {
	return &page{limit: limit, room: max(0, env.MaxOutput-noteRoom-len(name))}
}

// add appends entry on a new line, and reports whether it fitted. The first is
// cut to fit, so that paging always advances.
func (p *page) add(entry string) bool {
	entry = cleanText(entry)
	if p.count == 0 && len(entry) >= p.room {
		entry = prefixOf(entry, max(0, p.room-len(cutMark)-1)) + cutMark
	} else if p.count == p.limit || p.Len()+len(entry) >= p.room {
		p.truncated = true
		return false
	}
	p.WriteByte('\n')
	p.WriteString(entry)
	p.count++
	return true
}

// cutMark stands for the rest of a long line.
const cutMark = "... [line truncated]"

package doctor

import (
	"strings"

	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/process"
)

// checkLimits says whether a host that is started as this program was could limit its commands.
func (e *checker) checkLimits(l limits.Limits) {
	base := process.Cgroup()
	if err := l.Check(base); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			e.add(Warning, "limits", "%s", line)
		}
		return
	}
	if keys := l.Keys(); len(keys) > 0 {
		e.add(OK, "limits", "%s can be enforced", strings.Join(keys, ", "))
		return
	}
	if err := limits.CheckDefaults(base); err != nil {
		e.add(OK, "limits", "commands started from here get no limit on processes: %v", err)
		return
	}
	e.add(OK, "limits", "commands get the default limits on processes")
}

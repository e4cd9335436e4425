package doctor

import (
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// checkSandbox says how each level can be had on this machine. Only the one in use can fail.
func (e *checker) checkSandbox(inUse policy.Level) {
	if inUse == policy.Off {
		e.add(Warning, "sandbox", "sandbox.level is off, so commands can read the host's keys and data")
	}
	for _, level := range []policy.Level{policy.Host, policy.Workspace} {
		way, err := sandbox.Probe(level)
		switch {
		case err != nil && level == inUse:
			e.add(Failure, "sandbox", "%v", sandbox.Require(level))
		case err != nil && level == policy.Workspace:
			e.add(OK, "sandbox", "%v, so a host here refuses work to members", err)
		case err != nil:
			e.add(OK, "sandbox", "%v", err)
		case level != inUse:
			e.add(OK, "sandbox", "the level %s would work, with %s", level, way)
		case way == sandbox.Namespaces:
			e.add(OK, "sandbox", "sandbox.level is %s, with %s", level, way)
		default:
			e.add(OK, "sandbox", "sandbox.level is %s, with %s, since namespaces fail: %v", level, way, sandbox.Try(sandbox.Namespaces, level))
		}
	}
}

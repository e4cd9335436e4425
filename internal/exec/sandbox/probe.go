package sandbox

import (
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// A Way is a means of confining commands.
type Way = wire.Way

// The ways, of which the first confines best.
const (
	Namespaces = wire.Namespaces
	Landlock   = wire.Landlock
)

// probed remembers the ways that have worked, by level.
var probed sync.Map

// Probe returns the way in which this machine confines commands at a level, which is ""
// at the level off. If there is none, the error says why each way failed.
func Probe(level policy.Level) (Way, error) {
	if !confines(level) {
		return "", nil
	}
	if way, ok := probed.Load(level); ok {
		return way.(Way), nil
	}
	var causes []string
	for _, way := range []Way{Namespaces, Landlock} {
		err := Try(way, level)
		if err == nil {
			probed.Store(level, way)
			return way, nil
		}
		causes = append(causes, fmt.Sprintf("%s: %v", way, err))
	}
	return "", fmt.Errorf("this machine cannot confine commands at the level %s (%s)", level, strings.Join(causes, "; "))
}

// Require returns an error for the host's operator if a level cannot be had on this machine.
func Require(level policy.Level) error {
	if _, err := Probe(level); err != nil {
		return fmt.Errorf(`%w; to run commands unconfined, set "sandbox": {"level": "off"} in the host's config`, err)
	}
	return nil
}

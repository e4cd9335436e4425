package process

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
)

// A label is "HOST/MARKER". It is spelled the same in the environment, in the
// name of the label descriptor and in the path of the tree's cgroup.
const (
	hostPrefix = "troupe-"
	hostSyntax = hostPrefix + `[0-9a-f]{16}`

	// labelsVariable lists the trees that a process is in, innermost first.
	// There are several when a tool runs another host.
	labelsVariable = "TROUPE_TREES"

	// labelFD is the label descriptor's number: one that scripts leave alone.
	labelFD = 27
)

var (
	markerPattern = regexp.MustCompile(`^[\w-]{1,128}$`)
	hostPattern   = regexp.MustCompile(`^` + hostSyntax + `$`)
	labelPattern  = regexp.MustCompile(`(` + hostSyntax + `)/([\w-]+)`)
)

// nameOf names a manager after its owner, so that a label tells whether that still runs.
// A manager with no owner gets a random name, which counts as that of a dead one.
func nameOf(owner ID) string {
	if owner == (ID{}) {
		const noPID = 1<<24 - 1
		owner = ID{noPID, rand.Uint64()}
	}
	return fmt.Sprintf("%s%06x%010x", hostPrefix, owner.PID, owner.Started&(1<<40-1))
}

func ownerRuns(name string) bool {
	var pid int
	_, _ = fmt.Sscanf(name, hostPrefix+"%6x", &pid) // The name matches hostSyntax.
	owner, ok := Identify(pid)
	return ok && nameOf(owner) == name && owner.Running()
}

// withOuterLabels adds the labels of the trees that this host is itself in.
func withOuterLabels(label string) string {
	return strings.TrimSpace(label + " " + os.Getenv(labelsVariable))
}

// labelsIn picks the labels out of a NUL-separated environment.
func labelsIn(environ []byte) string {
	for entry := range bytes.SplitSeq(environ, []byte{0}) {
		if value, ok := bytes.CutPrefix(entry, []byte(labelsVariable+"=")); ok {
			return string(value)
		}
	}
	return ""
}

// A matcher reports whether a label belongs to a tree that is being searched for.
type matcher func(host, marker string) bool

func (match matcher) anyIn(text string) bool {
	for _, label := range labelPattern.FindAllStringSubmatch(text, -1) {
		if match(label[1], label[2]) {
			return true
		}
	}
	return false
}

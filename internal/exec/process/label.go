package process

import (
	"bytes"
	"crypto/rand"
	"fmt"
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

func newHostName() string {
	var random [8]byte
	rand.Read(random[:])
	return fmt.Sprintf("%s%x", hostPrefix, random)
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

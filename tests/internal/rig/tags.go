package rig

import (
	"debug/buildinfo"
	"fmt"
	"slices"
	"strings"
)

// clockOffsetTag is the build tag with which troupe reads $TROUPE_CLOCK_OFFSET.
const clockOffsetTag = "clockoffset"

// checkBuildTag returns an error unless the Go program at path was built with tag.
func checkBuildTag(path, tag string) error {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return err
	}
	for _, setting := range info.Settings {
		if setting.Key == "-tags" && slices.Contains(strings.Split(setting.Value, ","), tag) {
			return nil
		}
	}
	return fmt.Errorf("this test needs %s to be built with -tags=%s", path, tag)
}

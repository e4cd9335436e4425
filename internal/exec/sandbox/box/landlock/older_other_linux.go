//go:build !amd64

package landlock

import "github.com/troupe/troupe/internal/exec/sandbox/box/seccomp"

// arm64 has no calls from before the *at family. Package seccomp refuses any other processor.

func olderHandlers() map[uintptr]handler { return nil }

func (*Sandbox) olderRules() seccomp.Rules { return nil }

package config

import "github.com/troupe/troupe/internal/base/media"

// Ceilings are the limits that any config file may lower for its directory.
type Ceilings struct {
	SubagentDepth int
	// OutputBytes and OutputLines bound a tool's output, as shown to the model.
	OutputBytes, OutputLines int
	Images                   media.Limits
}

// Lower returns the lower of each limit in c and other, which may be nil.
func (c Ceilings) Lower(other *Ceilings) Ceilings {
	if other == nil {
		return c
	}
	return Ceilings{
		SubagentDepth: min(c.SubagentDepth, other.SubagentDepth),
		OutputBytes:   min(c.OutputBytes, other.OutputBytes),
		OutputLines:   min(c.OutputLines, other.OutputLines),
		Images:        c.Images.Lower(other.Images),
	}
}

// Ceilings returns the limits that the host's config sets.
func (c *Config) Ceilings() Ceilings {
	return Ceilings{
		SubagentDepth: c.Limits.SubagentDepth,
		OutputBytes:   c.Limits.ToolOutputBytes,
		OutputLines:   c.host.outputLines,
		Images:        c.host.images,
	}
}

var (
	// hostCeilings are the defaults for the host's config.
	hostCeilings = Ceilings{SubagentDepth: 3, OutputBytes: 50 << 10, OutputLines: maxCount, Images: media.DefaultLimits}
	// noCeilings are the defaults for any other file. They are too high to lower anything.
	noCeilings = Ceilings{
		SubagentDepth: maxCount,
		OutputBytes:   maxCount,
		OutputLines:   maxCount,
		Images:        media.Limits{Width: maxCount, Height: maxCount, Base64Bytes: maxCount},
	}
)

// ceilings returns c, overridden by OpenCode's keys for these limits.
func (r *reader) ceilings(root *node, c Ceilings) Ceilings {
	output := r.object(root.get("tool_output"))
	r.size(output.get("max_bytes"), &c.OutputBytes, 1, 1<<30)
	r.count(output.get("max_lines"), &c.OutputLines, 1)
	r.count(root.get("subagent_depth"), &c.SubagentDepth, 0) // OpenCode 1's key.
	r.count(r.object(root.get("experimental")).get("subagent_depth"), &c.SubagentDepth, 0)
	for _, section := range []string{"attachment", "media"} { // The first is OpenCode 1's key.
		r.imageLimits(r.object(r.object(root.get(section)).get("image")), &c.Images)
	}
	return c
}

func (r *reader) imageLimits(n *node, l *media.Limits) {
	r.count(n.get("max_width"), &l.Width, 1)
	r.count(n.get("max_height"), &l.Height, 1)
	r.size(n.get("max_base64_bytes"), &l.Base64Bytes, 1, 1<<30)
	resize := !l.NoResize
	r.boolean(n.get("auto_resize"), &resize)
	l.NoResize = !resize
}

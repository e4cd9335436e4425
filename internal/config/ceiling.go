package config

// Ceilings are the limits that any config file may lower for its directory.
type Ceilings struct {
	SubagentDepth int
	// OutputBytes and OutputLines bound a tool's output, as shown to the model.
	OutputBytes, OutputLines int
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
	}
}

// Ceilings returns the limits that the host's config sets.
func (c *Config) Ceilings() Ceilings {
	return Ceilings{
		SubagentDepth: c.Limits.SubagentDepth,
		OutputBytes:   c.Limits.ToolOutputBytes,
		OutputLines:   c.host.outputLines,
	}
}

var (
	// hostCeilings are the defaults for the host's config.
	hostCeilings = Ceilings{SubagentDepth: 3, OutputBytes: 50 << 10, OutputLines: maxCount}
	// noCeilings are the defaults for any other file. They are too high to lower anything.
	noCeilings = Ceilings{SubagentDepth: maxCount, OutputBytes: maxCount, OutputLines: maxCount}
)

// ceilings returns c, overridden by OpenCode's keys for these limits.
func (r *reader) ceilings(root *node, c Ceilings) Ceilings {
	output := r.object(root.get("tool_output"))
	r.size(output.get("max_bytes"), &c.OutputBytes, 1, 1<<30)
	r.count(output.get("max_lines"), &c.OutputLines, 1)
	r.count(root.get("subagent_depth"), &c.SubagentDepth, 0) // OpenCode 1's key.
	r.count(r.object(root.get("experimental")).get("subagent_depth"), &c.SubagentDepth, 0)
	return c
}

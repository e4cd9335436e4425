package mcp

import "time"

// Config says how to reach one server: by Command over stdio, or else by URL
// over streamable HTTP. A zero duration means the default.
type Config struct {
	Command []string
	Dir     string            // where Command runs, relative to the session's directory
	Env     map[string]string // added to the pool's base environment

	URL     string
	Headers map[string]string

	Disabled bool

	Startup   time.Duration // to start and shake hands
	Catalog   time.Duration // to list tools or resources
	Execution time.Duration // for one call
}

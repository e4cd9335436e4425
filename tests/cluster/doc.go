// Package cluster uses clusters of the built binary as their users do, and harms
// them as machines and networks do. Its tests need the build tag "slow". See
// docs/testing.md.
package cluster

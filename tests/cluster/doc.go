// Package cluster tests clusters of the built binary: as their users use them, and
// under crashes, partitions and damaged disks. Its tests need the build tag "slow".
// See CONTRIBUTING.md.
package cluster

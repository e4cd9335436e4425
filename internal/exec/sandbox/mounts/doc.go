// Package mounts reads the mounts that this process can reach, and tells when they change.
// It asks the kernel alone, so a mount that hangs does not hold it up.
package mounts

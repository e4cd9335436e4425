// Package diskhook lets the benchmarks watch and slow a real server's disk,
// without a flag or an exported option for it.
//
// Callers set the hook before any journal opens, and never change it.
package diskhook

import "github.com/cockroachdb/pebble/v2/vfs"

// Wrap is applied to the real file system of each journal that opens.
var Wrap = func(fsys vfs.FS) vfs.FS { return fsys }

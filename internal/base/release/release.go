// Package release names this release of Troupe.
package release

// Version is this release's tag.
const Version = "v0.1.0"

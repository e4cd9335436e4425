// Package rights takes capabilities from the calling thread, which must be locked, as a
// [Thread] is.
//
// What it takes is gone for good: no exec gives it back, also not to root.
package rights

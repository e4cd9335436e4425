// Package rights takes capabilities from the calling thread, which must be locked.
//
// What it takes is gone for good: no exec gives it back, also not to root.
package rights

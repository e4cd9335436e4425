// Package seccomp builds filters for system calls, and puts them on the calling thread.
//
// A filter sees only the machine's own numbering of calls. A call in any other, such as that
// of a 32-bit program, fails with ENOSYS, so no rule can be passed under another number.
package seccomp

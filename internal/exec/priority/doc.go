// Package priority makes commands yield to the host that runs them.
//
// On Linux it guarantees that a program which [Start] starts is nicer than its parent, and
// likelier to be killed when memory runs out, from its first instruction. Its descendants
// inherit both. On macOS the program is made nicer just after its start.
package priority

const (
	// niceStep gives a command a third of the host's share of a busy CPU.
	niceStep = 5
	maxNice  = 19
)

// Package box is the process that confines itself and then starts commands.
//
// It is the host's own executable, started again. This package's init takes it over, so a
// program that embeds the host has nothing to call. Go runs an init as soon as those of
// its imports have run, so this package and those below it import little: with net or
// regexp, a box would pay for most of the host's start-up.
//
// The kernel keeps capabilities, Landlock and seccomp for each thread. So one thread is
// confined, and every command is forked from it. The other threads do the talking, and
// commands cannot reach them, since the box may not be traced.
package box

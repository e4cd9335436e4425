// Package lifecycle holds every rule of a session's life, as two pure
// functions. [Decide] turns a command into events and effects, and
// [State.Apply] folds an event into the state. Neither touches a disk, a
// network or a clock, so the same inputs always give the same journal.
//
// The caller must take these steps, in order, for one command at a time:
//
//  1. Decide. An error means that nothing is to be done.
//  2. Append the events, atomically, and wait for the sync.
//  3. Adopt the new state, publish the events and answer.
//  4. Start the effects.
//
// After a replay, the caller ends the processes that [State.Markers] names, except
// those of [State.Reattachable] that the keeper still holds. It then decides [Recover]
// before any other command.
package lifecycle

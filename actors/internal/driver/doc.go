// Package driver runs the lifecycle of one session in memory. Package lifecycle says
// what a command means. The driver says when each command is decided, and keeps all
// that is not in the journal: the backlog of reports, an append in doubt, the runners,
// the join of a cancel, the drain, and the order of recovery.
//
// It is pure. [Driver.Step] takes an [Input] and returns a [Ready], and touches no
// disk, network or clock. So the simulation in this package's tests runs the code that
// ships.
//
// It guarantees:
//
//  1. No runner is started, and no request is answered with success, before the events
//     that call for it are synced.
//  2. An append in doubt is read back before the next append.
//  3. A runner's report is kept until the journal takes it, and no request overtakes it.
//  4. [lifecycle.Joined] is decided only after every runner that was told to stop has
//     finished, and every child that the stop reaches has stopped.
//  5. [lifecycle.Recover] is decided only after the previous owner's processes were
//     looked for.
//  6. Each tree that the keeper holds is released, and only after the sync of its result.
//
// The caller owes it these steps for each Ready, in order:
//
//  1. Publish Committed.
//  2. Start the runners in Start, signal those in Leave, and then cancel those in Stop.
//     Each runner must end in exactly one [Finished], after its finalizers.
//  3. Set the timers for WakeAt and Retry, and pass Release on to the keeper.
//  4. Pass on Reply, Reverted and Erased.
//  5. If Write is set, carry it out, and call Step with its result before any other input.
//
// A new driver for an existing session takes [Recover] first. Until [Driver.Recovered]
// is true, it takes no other input but Finished.
package driver

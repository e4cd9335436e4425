// Package usage reports what users have spent on models, and holds them and the host to their
// budgets for a day and a month.
//
// It stores no figures. Those are the tallies that package store keeps with each session's own
// commits, and a [Meter] has their sums in memory. It guarantees:
//
//  1. A report has every call that was journaled before it was asked for, once.
//  2. No model call begins once the journal shows its user's or the host's budget as reached,
//     whichever node's sessions have spent it.
//  3. A user's calls that are under way count at the most that they can cost. So however many
//     sessions run, each node overshoots a user's budget by at most [FreeCalls] calls.
//  4. Without a budget, nothing is read or kept in memory.
package usage

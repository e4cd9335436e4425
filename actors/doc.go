// Package actors is the Troupe host, for programs that embed it. [Open] a data folder,
// [Host.Create] a session, [Host.StartTurn] with a prompt, and range over [Turn.Events].
//
// From there:
//
//   - Give models your own tools: [NewTool] and [Options].
//   - Serve OpenCode's clients and the console: [Host.Handler].
//   - Steer a session: [Host.Prompt], [Host.Answer], [Host.Interrupt] and [Host.Resume].
//   - Read it: [Host.Status], [Host.Messages] and [Host.List].
//   - Get its raw events: [Host.Subscribe] from now on, or [Host.Log] from the journal.
//   - Limit, copy or undo it: [Host.SetBudget], [Host.Fork] and [Host.StageRevert].
//
// Package session has the values that these take and return, and the kinds of error that
// they wrap. Package scripted has a model for tests.
//
// A host guarantees:
//
//  1. What a method has acknowledged is on disk, and outlives a crash.
//  2. A tool call with effects runs at most once. If a crash leaves its outcome
//     in doubt, the session says so and waits.
//  3. A session reports a cancel only after its model stream, its tools and
//     their whole process trees have ended.
//  4. Subscribers see an event only after its sync, and never miss one silently.
//
// Callers must call [Host.Close], and their tools must return when their context ends.
package actors

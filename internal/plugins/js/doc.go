// Package js presents a JavaScript or TypeScript plugin, written for
// OpenCode's promise API, as an ordinary [plugin.Plugin].
//
//	script := js.Compile(target, configDir) // watch script.Watch
//	p, err := script.Load(ctx, options)     // once for each new script.Revision
//
// Each setup has a Node or Bun process of its own. The package guarantees:
//
//  1. A callback returns within the grace period after its context ends,
//     whatever the script does.
//  2. A process that exits, stalls or passes a limit is ended with all that it
//     started, and is reported through [plugin.Host.Fail] as a [plugin.ErrCrashed].
//  3. Once a command has been cancelled, its calls of the host's API are refused.
//  4. What a script prints reaches only the log, and only so much of it.
//
// It is no sandbox: a script has all the rights of the host's user.
//
// Callers must give each hook a context with a deadline, and must run the clean-ups
// of each setup, even of one that failed.
package js

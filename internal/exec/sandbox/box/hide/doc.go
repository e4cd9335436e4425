// Package hide is the level host in a mount namespace: the machine's own files, with a
// mount over each hidden or frozen path.
//
// It guarantees that before each command starts:
//
//  1. A hidden file cannot be opened, also by root, and a hidden folder shows none of its
//     entries but those that the policy grants. A frozen path is read-only.
//  2. That holds too wherever else the path's file system is mounted, and no disk can be
//     opened as a device.
//  3. No folder above such a path can be renamed, and no pinned link removed.
//
// A mount needs something to cover, and is dropped when a program outside replaces that,
// as editors do. The path is then covered again as soon as it is noticed, but a command
// that is running has a moment in which to open it.
package hide

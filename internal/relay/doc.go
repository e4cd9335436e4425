// Package relay is the server at which a user's hosts and viewers meet, so that
// a host behind NAT can be driven from a browser elsewhere. Package wire has the
// protocol.
//
// It guarantees:
//  1. All that a request or a connection can reach is the hub of its token's
//     user. Hubs share no lock, queue or budget.
//  2. No peer waits for another. One that sends too fast or reads too slowly is
//     closed, and is never left with a gap in its frames.
//  3. A command with a mutationId reaches a host at most once, across restarts
//     too, for as long as its outcome is remembered.
//  4. Once a revocation returns, no frame of that token is acted on.
//  5. Tokens and tickets reach neither the log nor the disk.
//
// Callers owe every [Server] a Close.
package relay

// Package relay is the server that connects a user's hosts with their viewers, so that
// a host behind NAT can be driven from a browser elsewhere. Package wire defines the
// protocol.
//
// A host is a server that runs sessions. A viewer is a client that watches and steers
// them. Each is a peer, with one WebSocket to the relay. A hub holds the peers of one
// user, and passes events from hosts to viewers and commands from viewers to hosts.
//
// It guarantees:
//  1. A request or a connection reaches only the hub of its token's user. Hubs share
//     no lock, queue or rate limit.
//  2. No peer waits for another. One that sends too fast or reads too slowly is
//     disconnected; the relay never skips frames to let it catch up.
//  3. A command with a mutationId reaches a host at most once, across restarts
//     too, for as long as its outcome is stored.
//  4. Once a revocation returns, no frame sent with that token has any effect.
//  5. Tokens and tickets are never written to the log or the disk.
//
// Callers must close every [Server].
package relay

// Package broker is the cluster's replicated log and its lossy broadcast, both
// on NATS. It is the only package that knows NATS.
//
// Three voters each embed a server and hold a replica. Workers connect to the
// voters. Alternatively all nodes connect to a NATS cluster that exists already.
//
// A Log guarantees:
//  1. An acknowledged append is synced on two voters, and outlives the loss of
//     any one voter with its disk.
//  2. Of the appends that expect the same message of a key, at most one lands.
//  3. Follow applies messages in order, and skips only those that were replaced.
//  4. After Barrier and Await, Follow has applied every message that was
//     acknowledged before the Barrier began, or else what replaced it.
//  5. A voter's replica leads, and is read, only once it is proven whole. One that is
//     not refills by itself, and one that was lost rejoins only when both others hold
//     all that it may have acknowledged. So a second loss can stop a log, but does not
//     take it back in time. repairer.go has the rules.
//
// Callers owe it a deadline on each call, since calls retry for as long as there
// is no quorum, and must find out for themselves whether an append in doubt has
// landed.
package broker

// Package users keeps a host's users, their rights and their tokens. Each user is a record,
// and every node holds them all in memory.
//
// It guarantees:
//
//  1. An id is never used again, and no two present users have the same name in any case.
//  2. A user or a token that one node has made is found at once by every other.
//  3. Within 2 s of its revocation or expiry, or of its user's removal, no node honours a
//     token. A node that cannot tell refuses all tokens as unavailable.
//  4. A token that was made with a parent ends no later than the parent does.
//  5. Nothing is read or written until someone other than the password's holder is asked about.
//
// Callers keep a user's id, and look the rights up each time that they use them.
package users

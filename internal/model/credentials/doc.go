// Package credentials gets tokens and signatures for providers through their makers' own libraries.
//
// Each constructor returns a value that satisfies model.Credentials. It reads no file and
// reaches no address until the first request, and keeps a token for as long as it lasts.
package credentials

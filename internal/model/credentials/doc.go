// Package credentials gets tokens and signatures for providers through their makers' own libraries.
//
// [AWSSigner], [Entra] and [Google] satisfy model.Credentials, and are safe for concurrent use.
// They read no file and reach no address until the first request, keep a token for as long as
// it lasts, and find a new sign-in without a restart. A request can always stop waiting for them.
package credentials

// Package providers holds what Troupe knows of providers and models by name: the
// packages that choose a protocol, the providers that need no config, the models that
// suit daily work, and the table of quirks.
//
// It is data, and pure functions that look it up. It reads no file or variable, and reaches no
// address. Package config turns it into a [model.Endpoint], which is all that package model
// sees. So a provider that speaks a known protocol needs only rows here.
//
// Callers must not change the tables.
package providers

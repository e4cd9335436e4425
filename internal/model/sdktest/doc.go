// Package sdktest holds only tests. With the providers' official SDKs, they
// check that the scripted provider speaks the real protocols and that the model
// client's requests decode. The SDKs compile slowly, so the tests need the
// build tag "slow".
//
// Vercel has no Go SDK for its gateway, and names OpenAI's and Anthropic's. Mistral
// has none either, so tests/realclients checks it against its SDK for TypeScript.
package sdktest

// Package sdktest holds only tests. With the providers' official SDKs, they
// check that the scripted provider speaks the real protocols and that the model
// client's requests decode. The SDKs compile slowly, so the tests need the
// build tag "slow".
package sdktest

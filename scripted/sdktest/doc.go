// Package sdktest holds only tests. With the providers' official SDKs, they
// check that the scripted provider speaks the real protocols and that the model
// client's requests decode. They are apart because the SDKs compile slowly.
package sdktest

// Package hide is the level host in a mount namespace.
package hide

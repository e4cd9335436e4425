// Package fdpass encodes and decodes the control messages that pass open files over a Unix socket.
//
// It does without package net, which would delay the start of a sandbox's box.
package fdpass

import (
	"os"
	"syscall"
)

// fdSize is the size of a descriptor in a control message.
const fdSize = 4

// Encode returns the control message that sends copies of files, or nil if there are none.
// The caller keeps the files alive until it has been sent.
func Encode(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd()) // This also makes a pipe block, as programs expect.
	}
	return syscall.UnixRights(fds...)
}

// Buffer returns room for a control message that brings up to n files.
func Buffer(n int) []byte { return make([]byte, syscall.CmsgSpace(n*fdSize)) }

// Decode returns the files that a control message has brought. The caller must close them.
func Decode(control []byte) (files []*os.File) {
	messages, _ := syscall.ParseSocketControlMessage(control) // The kernel wrote it.
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// CloseAll closes the files of a message.
func CloseAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

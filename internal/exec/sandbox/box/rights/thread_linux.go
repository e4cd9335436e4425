package rights

import "runtime"

// A Thread is a thread that runs only what it is given, so it can be confined alone.
// The runtime makes no other thread from it.
type Thread struct{ work chan func() }

// NewThread starts a thread.
func NewThread() Thread {
	t := Thread{make(chan func())}
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		for f := range t.work {
			f()
		}
	}()
	return t
}

// Run calls f on the thread, and waits for it.
func (t Thread) Run(f func()) {
	done := make(chan struct{})
	t.work <- func() {
		defer close(done)
		f()
	}
	<-done
}

// Close ends the thread.
func (t Thread) Close() { close(t.work) }

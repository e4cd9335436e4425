package workload

import "sync"

// A rota lets trials that run at once take their samples in turn, so that a slow moment of
// the machine falls on all alike. Each trial has one, and they share what it points to.
type rota struct {
	preparing *sync.WaitGroup
	prepared  func()
	// turn is full during a sample. A channel serves its waiters in order.
	turn chan struct{}
}

func newRotas(n int) []rota {
	rotas := make([]rota, n)
	preparing, turn := new(sync.WaitGroup), make(chan struct{}, 1)
	preparing.Add(n)
	for i := range rotas {
		rotas[i] = rota{preparing: preparing, prepared: sync.OnceFunc(preparing.Done), turn: turn}
	}
	return rotas
}

// ready returns once every trial has prepared, or has failed.
func (r rota) ready() {
	r.prepared()
	r.preparing.Wait()
}

// await waits for this trial's turn, which lasts until it calls pass.
func (r rota) await() (pass func()) {
	r.turn <- struct{}{}
	return func() { <-r.turn }
}

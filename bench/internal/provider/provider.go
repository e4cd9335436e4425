// Package provider is the benchmarks' scripted model: a chat completions
// endpoint on loopback that plays one Script for each turn.
//
// It shares the cores with the server under test, so it searches a request's
// bytes instead of parsing a history that grows with every turn. It still
// refuses a request that lacks an earlier prompt or a tool's result. Callers put
// a Script's mark in the prompt, and remove the Script when its turn is over.
package provider

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The names by which a server's config knows the model.
const (
	ID    = "bench"
	Model = "scripted"
)

const (
	markPrefix    = "bench-turn-"
	maxBody       = 256 << 20
	headerTimeout = time.Minute
)

// Provider is a running endpoint.
type Provider struct {
	// Port is where it listens on 127.0.0.1.
	Port int

	http    http.Server
	scripts sync.Map // by mark
	serial  atomic.Int64
	bodies  sync.Pool
}

// Start listens on port, or on a free one if that is 0.
func Start(port int) (*Provider, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, fmt.Errorf("start the scripted model: %w", err)
	}
	p := &Provider{Port: listener.Addr().(*net.TCPAddr).Port}
	p.bodies.New = func() any { return new(bytes.Buffer) }
	p.http = http.Server{Handler: http.HandlerFunc(p.answer), ReadHeaderTimeout: headerTimeout}
	go func() { _ = p.http.Serve(listener) }() // Turns report a listener that fails.
	return p, nil
}

// Close breaks off the replies under way.
func (p *Provider) Close() { _ = p.http.Close() }

// Config returns the config that points Troupe or OpenCode at a Provider on
// port, and turns off the work that only one of them would do.
func Config(port int) map[string]any {
	type object = map[string]any
	return object{
		"model": ID + "/" + Model,
		"providers": object{ID: object{
			"package":  "@opencode/ai/providers/openai-compatible",
			"settings": object{"baseURL": fmt.Sprintf("http://127.0.0.1:%d/v1", port), "apiKey": "none"},
			"models":   object{Model: object{"limit": object{"context": 100_000_000, "output": 1_000_000}}},
		}},
		"compaction": object{"auto": false},
		"snapshots":  false,
		"formatter":  false,
		"lsp":        false,
	}
}

// Add makes s the answer to a prompt that holds the returned mark. The request
// must also hold exactly earlier other prompts.
func (p *Provider) Add(s *Script, earlier int) (mark string) {
	s.earlier = earlier
	s.mark = markPrefix + strconv.FormatInt(p.serial.Add(1), 10) + "."
	p.scripts.Store(s.mark, s)
	return s.mark
}

// Remove forgets s.
func (p *Provider) Remove(s *Script) { p.scripts.Delete(s.mark) }

func (p *Provider) answer(w http.ResponseWriter, r *http.Request) {
	s, step, err := p.read(w, r)
	if err != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":{"message":%s,"type":"invalid_request_error"}}`, quote(err.Error()))
		return
	}
	s.play(r.Context(), w, step)
}

// read finds the Script that a request is for, and how many of its calls are done.
func (p *Provider) read(w http.ResponseWriter, r *http.Request) (s *Script, step int, err error) {
	buffer := p.bodies.Get().(*bytes.Buffer)
	defer p.bodies.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		return nil, 0, err
	}
	prompts := 0
	last := buffer.Bytes() // what follows the last prompt's mark
	for {
		_, after, found := bytes.Cut(last, []byte(markPrefix))
		if !found {
			break
		}
		prompts++
		last = after
	}
	serial, _, _ := bytes.Cut(last, []byte("."))
	found, ok := p.scripts.Load(markPrefix + string(serial) + ".")
	if !ok {
		return nil, 0, errors.New("the request does not belong to a turn of the benchmark")
	}
	s = found.(*Script)
	if prompts != s.earlier+1 {
		return nil, 0, fmt.Errorf("the history has %d prompts, not %d", prompts, s.earlier+1)
	}
	step = bytes.Count(last, []byte(`"tool_call_id"`))
	if step > len(s.Calls) {
		return nil, 0, fmt.Errorf("the turn has %d tool results for %d calls", step, len(s.Calls))
	}
	if step > 0 && !bytes.Contains(last, []byte(s.Calls[step-1].Want)) {
		return nil, 0, fmt.Errorf("the result of %s did not reach the model", s.Calls[step-1].Tool)
	}
	return s, step, nil
}

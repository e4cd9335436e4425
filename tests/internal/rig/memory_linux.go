package rig

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/scripted"
)

const largePromptBytes = 20_000_000

// CheckPeakMemory fails the test if the process has ever used that much memory.
func (p *Process) CheckPeakMemory(mebibytes int) {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Must(p.t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(line, &kibibytes)
	Must(p.t, err)
	p.t.Logf("the peak of process %d is %d MiB", p.PID(), kibibytes>>10)
	if kibibytes>>10 >= mebibytes {
		p.t.Errorf("that is not under %d MiB", mebibytes)
	}
}

// SendLargePrompts sends prompts of 20 MB at once, half as text and half as files. It
// returns when the model has had the whole of each that was admitted.
func (s *Site) SendLargePrompts(count int) {
	s.t.Helper()
	var admitted, whole atomic.Int64
	s.Model.Script(func(r *scripted.Request) scripted.Reply {
		if len(r.Prompt()) >= largePromptBytes {
			whole.Add(1)
		}
		return scripted.Say("done")
	})
	text := strings.Repeat("some text\n", largePromptBytes/10)
	file := Object{"uri": "data:text/plain;base64," + base64.StdEncoding.EncodeToString([]byte(text))}
	bodies := []Object{{"id": "msg_1", "text": text}, {"id": "msg_1", "text": "look", "files": []Object{file}}}
	var clients sync.WaitGroup
	sessions := make([]Session, count)
	for i := range sessions {
		sessions[i] = s.NewSession()
	}
	for i, session := range sessions {
		clients.Go(func() {
			reply, err := s.Try(http.MethodPost, "/api/session/"+session.ID+"/prompt", bodies[i%2])
			switch {
			case err == nil && reply.Status == http.StatusOK:
				admitted.Add(1)
			case reply.Status == http.StatusTooManyRequests:
			case reply.Status == http.StatusServiceUnavailable && s.cluster != nil: // A busy machine makes nodes late.
			default:
				s.t.Errorf("a large prompt: %d %.300s %v", reply.Status, reply.Raw, err)
			}
		})
	}
	clients.Wait()
	if admitted.Load() == 0 {
		s.t.Fatal("no large prompt was admitted")
	}
	Until(s.t, "the model has every prompt", func() bool { return whole.Load() >= admitted.Load() })
}

// Dial opens a connection to the host, which lasts as long as the test. Unless line is
// empty, it sends the head of that request, for a body of so many bytes.
func (s *Site) Dial(line string, bodyBytes int) net.Conn {
	s.t.Helper()
	url, err := s.URL()
	Must(s.t, err)
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	Must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	if line != "" {
		credentials := base64.StdEncoding.EncodeToString([]byte("opencode:" + s.password))
		const head = "%s HTTP/1.1\r\nHost: a\r\nAuthorization: Basic %s\r\nContent-Length: %d\r\n\r\n"
		_, err = fmt.Fprintf(conn, head, line, credentials, bodyBytes)
		Must(s.t, err)
	}
	return conn
}

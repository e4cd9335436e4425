package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/plugin"
)

// scriptedPeers are other nodes whose replies are given, by address.
type scriptedPeers struct {
	port.Peers
	replies map[string]io.Reader
}

func (scriptedPeers) Others() []string { return []string{"lacking:1", "holder:1"} }

func (p scriptedPeers) Forward(_ context.Context, address string, _ []byte) (io.ReadCloser, error) {
	return io.NopCloser(p.replies[address]), nil
}

func (scriptedPeers) Home(string) string { return "holder:1" }

func TestAWorkspacesHomeIsAskedFirstAndHasTheLastWord(t *testing.T) {
	elsewhere := route{serve: func(*Server, http.ResponseWriter, *http.Request) error { return port.OtherHomeError{} }}
	for reply, want := range map[string]int{
		`{"Status":200}`:                                        http.StatusOK,
		`{"Status":404,"LacksDirectory":true}`:                  http.StatusNotFound,
		`{"Status":503,"LacksDirectory":true,"OtherHome":true}`: http.StatusAccepted,
	} {
		s := &Server{node: port.Node{Peers: scriptedPeers{replies: map[string]io.Reader{
			"lacking:1": strings.NewReader(`{"Status":202}`),
			"holder:1":  strings.NewReader(reply),
		}}}}
		got := httptest.NewRecorder()
		must(t, s.serveOrForward(elsewhere, got, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)))
		equal(t, "the status after "+reply, got.Code, want)
	}
}

func TestAForwardedReplyIsStreamedAndABrokenOneIsNotTakenForWhole(t *testing.T) {
	holder, source := io.Pipe()
	defer source.Close()
	r := newRig(t, "", func(s *Server) {
		s.node.Peers = scriptedPeers{replies: map[string]io.Reader{
			"lacking:1": strings.NewReader(`{"Status":404,"LacksDirectory":true}`),
			"holder:1":  holder,
		}}
	})
	first := strings.Repeat("x", 64<<10)
	go io.WriteString(source, `{"Status":206,"Header":{"Etag":["tag"]}}`+first) //nolint:errcheck // The reader notices.

	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	query := url.Values{"location[directory]": {r.dir + "/elsewhere"}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.web.URL+"/api/fs/read/file?"+query.Encode(), nil)
	must(t, err)
	request.SetBasicAuth("opencode", password)
	response, err := r.web.Client().Do(request)
	must(t, err)
	defer response.Body.Close()
	equal(t, "the head", []any{response.StatusCode, response.Header.Get("ETag")}, []any{http.StatusPartialContent, "tag"})
	_, err = io.CopyN(io.Discard, response.Body, int64(len(first)/2))
	must(t, err) // The holder has not finished.

	source.CloseWithError(errors.New("the node is lost"))
	if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the broken reply ended with %v", err)
	}
}

type bufferedReply struct{ strings.Builder }

func (*bufferedReply) SetWriteDeadline(time.Time) error { return nil }

func TestANodeAnswersAForwardedRequestWithAHeadAndTheBody(t *testing.T) {
	r := newRig(t, "")
	read := func(directory string) string {
		var reply bufferedReply
		uri := "/api/fs/read/hello.txt?" + url.Values{"location[directory]": {directory}}.Encode()
		must(t, r.server.serveForwarded(t.Context(), &forwardedRequest{Method: http.MethodGet, URI: uri}, &reply))
		return reply.String()
	}
	if reply := read(r.dir); !strings.HasSuffix(reply, "\"LacksDirectory\":false}hello\n") {
		t.Errorf("a file came as %q", reply)
	}
	if reply := read(r.dir + "/elsewhere"); !strings.Contains(reply, `"LacksDirectory":true}`) {
		t.Errorf("a missing directory came as %q", reply)
	}
}

// loopedPeers has a server answer what it forwards itself.
type loopedPeers struct {
	port.Peers
	server *Server
}

func (p loopedPeers) Forward(_ context.Context, _ string, request []byte) (io.ReadCloser, error) {
	var reply bufferedReply
	err := p.server.servePeer(context.Background(), request, &reply) // No context crosses between nodes.
	return io.NopCloser(strings.NewReader(reply.String())), err
}

func TestAForwardedRequestKeepsItsCaller(t *testing.T) {
	r, h := pluginHost(t)
	r.server.node.Peers = loopedPeers{server: r.server}
	var got identity.Caller
	noteCaller := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		got = identity.From(ctx)
		return nil, nil
	}
	_, err := h.Serve(plugin.RPC{ID: "acme", Methods: map[string]plugin.Method{"who": {Call: noteCaller}}})
	must(t, err)

	want := identity.Caller{Kind: identity.Plugin, Session: "ses_1", Command: "msg_1"}
	ctx := identity.With(t.Context(), want)
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/api/rpc/acme/who", nil)
	request.Body = &bufferedBody{text: []byte("{}")}
	reply, err := r.server.forwardForShortReply(ctx, "holder:1", request)
	must(t, err)
	equal(t, "the status", reply.Status, http.StatusOK)
	equal(t, "the caller", got, want)
}

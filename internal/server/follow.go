package server

import (
	"bytes"
	"net/http"
	"net/url"
	"sync"
)

// folderTransport carries requests to the host of a data folder, through restarts:
// the next host may have another port, and has another local certificate.
type folderTransport struct {
	dataDir string

	// finding is held around [Find], which must not be called once the host is this process's own.
	finding sync.Mutex
	own     bool

	mu     sync.Mutex
	record Record
	base   *url.URL
	direct *http.Transport
}

func newFolderTransport(dataDir string, r Record) (*folderTransport, error) {
	t := &folderTransport{dataDir: dataDir}
	return t, t.use(r)
}

// use sends later requests to the host that r describes.
func (t *folderTransport) use(r Record) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.direct != nil && r.URL == t.record.URL && bytes.Equal(r.Certificate, t.record.Certificate) {
		t.record = r
		return nil
	}
	base, err := url.Parse(r.URL)
	if err != nil {
		return err
	}
	direct, err := r.transport()
	if err != nil {
		return err
	}
	t.record = r
	t.base = base
	t.direct = direct
	return nil
}

func (t *folderTransport) current() (*url.URL, *http.Transport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.base, t.direct
}

// RoundTrip never repeats a request. After a failure it looks for the host again,
// for the caller's next attempt.
func (t *folderTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	base, direct := t.current()
	request = request.Clone(request.Context())
	request.URL.Scheme = base.Scheme
	request.URL.Host = base.Host
	request.Host = base.Host
	response, err := direct.RoundTrip(request)
	if err != nil {
		t.findAgain()
	}
	return response, err
}

func (t *folderTransport) findAgain() {
	t.finding.Lock()
	defer t.finding.Unlock()
	if t.own {
		return
	}
	if record, live, _ := Find(t.dataDir); live {
		_ = t.use(record) // The request's own error is the one to report.
	}
}

// CloseIdleConnections is called by [http.Client].
func (t *folderTransport) CloseIdleConnections() {
	_, direct := t.current()
	direct.CloseIdleConnections()
}

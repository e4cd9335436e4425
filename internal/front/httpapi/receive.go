package httpapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/front/protocol"
)

// maxPublicBytes bounds the body of a request that needs no credentials.
const maxPublicBytes = 8 << 10

var (
	errTooLarge   = errors.New("the body is too large")
	errPublicBody = refusal(http.StatusRequestEntityTooLarge, protocol.TagInvalidRequest, "The body is too large for this route")
)

// bufferedBody replaces a request's body once that has been read into memory. Close returns
// the memory to the budget for bytes in flight.
type bufferedBody struct {
	text  []byte
	claim *inflight.Claim
	// rest is what follows text in an upload that is too large for memory, or nil.
	rest io.Reader
}

func (*bufferedBody) Read([]byte) (int, error) { return 0, io.EOF }

func (b *bufferedBody) Close() error {
	b.release()
	return nil
}

func (b *bufferedBody) release() {
	b.claim.Release()
	b.text = nil
	b.claim = nil
}

func bodyOf(r *http.Request) *bufferedBody {
	if b, held := r.Body.(*bufferedBody); held {
		return b
	}
	return &bufferedBody{}
}

// readBody reads r's body, and returns the request to serve. If it refuses the body, it writes
// the error and returns nil. It reads even a body that the route does not use, because until
// then net/http would not notice that the client has left.
func (s *Server) readBody(rt route, w http.ResponseWriter, r *http.Request) *http.Request {
	if r.ContentLength == 0 {
		return r
	}
	limit := int64(s.host.RequestBytes)
	if rt.rule == anyone {
		limit = min(limit, maxPublicBytes)
	}
	body := &bufferedBody{}
	var err error
	_, used := rt.in.FieldByName(bodyField)
	switch {
	case r.ContentLength > limit:
		err = errTooLarge
	case used:
		err = s.buffer(body, w, r, limit)
	default:
		err = discard(r.Body, limit)
	}
	if rt.rule == anyone && errors.Is(err, errTooLarge) {
		err = errPublicBody
	}
	if rt.upload && errors.Is(err, errTooLarge) {
		body.rest = r.Body
		err = nil
	}
	if err != nil {
		body.release()
		s.refuseBody(w, r, err)
		return nil
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	ctx := r.Context()
	if rt.admits && body.claim != nil {
		// The session goes on with an input whose client has left, so the claim must last.
		ctx = context.WithoutCancel(ctx)
	}
	r = r.WithContext(ctx)
	r.Body = body
	return r
}

func discard(body io.Reader, limit int64) error {
	n, err := io.Copy(io.Discard, io.LimitReader(body, limit+1))
	if n > limit {
		return errTooLarge
	}
	return err
}

// buffer reads a body into memory, which it first claims from the budget. For a body of
// unknown length it claims in growing steps, so that a small body never waits behind large
// ones.
func (s *Server) buffer(body *bufferedBody, w http.ResponseWriter, r *http.Request, limit int64) error {
	sizes := []int64{r.ContentLength}
	if r.ContentLength < 0 {
		sizes = []int64{min(inflight.FreeBytes, limit), min(inflight.SmallBytes, limit), limit}
	}
	for _, size := range sizes {
		if int64(len(body.text)) > size {
			continue
		}
		claim, err := s.inFlight.Claim(r.Context(), inflight.Body, size)
		if err != nil {
			return err
		}
		body.claim.Release()
		body.claim = claim
		// The extra byte tells a body that ends here from one that goes on.
		body.text = append(make([]byte, 0, size+1), body.text...)
		ended, err := body.fill(w, r.Body)
		if ended || err != nil {
			return err
		}
	}
	return errTooLarge
}

// fill reads until b.text is full, or the body has ended.
func (b *bufferedBody) fill(w http.ResponseWriter, from io.Reader) (ended bool, err error) {
	transfer := b.claim.Watch(func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
	for err == nil && len(b.text) < cap(b.text) {
		var n int
		n, err = from.Read(b.text[len(b.text):cap(b.text)])
		b.text = b.text[:len(b.text)+n]
		transfer.Moved(n)
	}
	evicted := transfer.Stop()
	if evicted {
		return false, fmt.Errorf("%w, and this body has stalled", inflight.ErrFull)
	}
	if errors.Is(err, io.EOF) {
		return len(b.text) < cap(b.text), nil
	}
	return false, err
}

func (s *Server) refuseBody(w http.ResponseWriter, r *http.Request, cause error) {
	w.Header().Set("Connection", "close") // so that the reply does not wait for the rest
	s.fail(w, r, s.bodyError(cause))
	if errors.Is(cause, session.ErrLimit) {
		// Many clients read nothing until they have sent all, and would see only a reset.
		_ = http.NewResponseController(w).Flush()
		_ = discard(r.Body, int64(s.host.RequestBytes))
	}
}

func (s *Server) bodyError(cause error) error {
	refused := invalid(protocol.KindPayload, "Cannot read the body: "+cause.Error())
	switch {
	case errors.Is(cause, session.ErrLimit), errors.Is(cause, errPublicBody):
		return cause
	case errors.Is(cause, errTooLarge):
		refused.Status = http.StatusRequestEntityTooLarge
		refused.Message = fmt.Sprintf("The body is larger than %d bytes (limits.request_bytes)", s.host.RequestBytes)
	case errors.Is(cause, os.ErrDeadlineExceeded):
		refused.Status = http.StatusRequestTimeout
		refused.Message = fmt.Sprintf("The body did not arrive within %v", s.timeouts.body)
	}
	return refused
}

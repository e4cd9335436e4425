package mcp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxRejection is how many bytes of a rejection's body are read.
const maxRejection = 16 << 10

// A rejection is the error of a request that could not be sent, or that got a 4xx.
type rejection struct {
	reason string // follows the server's name, and holds no secret
	// lasting says that other requests are likely to fail too, so the server must be tested.
	lasting bool
	// expired says that the server seems to have forgotten the session.
	expired bool
	// echoed says that the error has the request's id. It may then be a tool's own, which
	// its server has given a status after the tool ran.
	echoed bool
	status int
}

func (r *rejection) Error() string { return r.reason }

func (r *rejection) Is(target error) bool { return r.expired && target == errExpired }

// notRun reports whether the request was turned away before it reached a tool.
func (r *rejection) notRun() bool {
	refusals := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests}
	return !r.echoed || slices.Contains(refusals, r.status)
}

// rejects reports whether a status says that the server has refused the request. A proxy may
// report a timeout, or a client that has left, after it has passed the request on.
func rejects(status int) bool {
	const clientClosed = 499
	return status/100 == 4 && status != http.StatusRequestTimeout && status != clientClosed
}

// unknownSession matches the 400 with which many servers answer in place of the protocol's 404.
var unknownSession = regexp.MustCompile(
	`(?i)(no valid|invalid|unknown|expired) session\b|session (id )?(not found|expired)|server not initialized`)

// rejectionOf consumes a response that rejects a request. If the server has forgotten
// the session, it has a new one started.
func (r *remote) rejectionOf(response *http.Response) *rejection {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRejection)) // The status alone says enough.
	status := response.StatusCode
	reason := fmt.Sprintf("answered %d %s", status, http.StatusText(status))
	detail := gjson.GetBytes(body, "error.message").Str
	if detail == "" && !strings.Contains(response.Header.Get("Content-Type"), "html") {
		detail = strings.TrimSpace(string(body))
	}
	if detail != "" {
		reason += ": " + detail
	}
	if after := response.Header.Get("Retry-After"); after != "" {
		reason += fmt.Sprintf(" (Retry-After: %s)", after)
	}
	if status == http.StatusUnauthorized {
		reason += fmt.Sprintf(" (%v)", errUnauthorized)
	}
	gone := status == http.StatusNotFound || status == http.StatusBadRequest && unknownSession.MatchString(detail)
	expired := gone && response.Request.Header.Get(sessionHeader) != ""
	if expired {
		r.connection.expire(errExpired)
	}
	return &rejection{
		reason:  r.config.describe(errors.New(reason)),
		lasting: status == http.StatusUnauthorized,
		expired: expired,
		echoed:  gjson.GetBytes(body, "id").Type == gjson.Number && gjson.GetBytes(body, "error").Exists(),
		status:  status,
	}
}

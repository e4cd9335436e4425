package model

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"net/http"
	"strings"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
)

const (
	// frameLengths is the size of the two lengths that a frame begins with: its own and its headers'.
	frameLengths = 8
	// maxFrameHeaders bounds a frame's headers, which take quadratic time to decode.
	maxFrameHeaders = 32 << 10
)

// exceptionStatuses are the statuses that Bedrock's exceptions have outside a stream.
// Any other exception counts as a passing failure of the provider.
var exceptionStatuses = map[string]int{
	"validationexception":       http.StatusBadRequest,
	"accessdeniedexception":     http.StatusForbidden,
	"resourcenotfoundexception": http.StatusNotFound,
	"modeltimeoutexception":     http.StatusRequestTimeout,
	"throttlingexception":       http.StatusTooManyRequests,
	"modelnotreadyexception":    http.StatusTooManyRequests,
}

// readFrames passes the type and the payload of each event in AWS's binary event stream
// to handle, until the stream ends. The payload is valid JSON.
func (s *stream) readFrames(
	e *Endpoint, body io.Reader, progress func(), handle func(kind string, event gjson.Result) error,
) error {
	frames := bufio.NewReader(body)
	if start, _ := frames.Peek(1); len(start) == 1 && start[0] >= '\t' {
		// This is text, such as a web page. A frame's first byte is the highest of its length.
		text, err := io.ReadAll(io.LimitReader(frames, maxErrorRead))
		if err != nil {
			return err
		}
		return s.end(string(text), io.EOF, func(data string) error { return gatewayError(gjson.Parse(data)) })
	}
	for !s.ended {
		frame, err := nextFrame(frames, cmp.Or(e.MaxLine, defaultMaxLine))
		if err != nil {
			return s.end("", err, nil)
		}
		if err := frameError(frame); err != nil {
			return err
		}
		data := cmp.Or(string(frame.Payload), "{}")
		if !validJSON(data) {
			return notJSON(data)
		}
		err = s.advance(progress, func() error { return handle(frameHeader(frame, ":event-type"), gjson.Parse(data)) })
		if err != nil {
			return err
		}
	}
	return s.end("", io.EOF, nil)
}

// nextFrame reads a frame of at most limit bytes. It returns io.EOF also if the stream
// ends inside the frame.
func nextFrame(frames *bufio.Reader, limit int) (eventstream.Message, error) {
	lengths, err := frames.Peek(frameLengths)
	if err != nil {
		return eventstream.Message{}, err
	}
	// The decoder has no limits of its own.
	size := int64(binary.BigEndian.Uint32(lengths))
	if size > int64(limit) {
		return eventstream.Message{}, eventTooLong(limit)
	}
	if binary.BigEndian.Uint32(lengths[4:]) > maxFrameHeaders {
		return eventstream.Message{}, transient(FailureInvalidOutput,
			"The provider sent an event with more than %d bytes of headers", maxFrameHeaders)
	}
	// Reading it first tells a lost connection from a damaged frame.
	var whole bytes.Buffer
	if _, err := io.CopyN(&whole, frames, size); err != nil {
		return eventstream.Message{}, err
	}
	frame, err := eventstream.NewDecoder().Decode(&whole, nil)
	if err != nil {
		return frame, transient(FailureInvalidOutput, "The provider sent a damaged event: %v", err)
	}
	return frame, nil
}

// frameError returns the failure that a frame reports, or nil.
func frameError(frame eventstream.Message) error {
	switch frameHeader(frame, ":message-type") {
	case "exception":
		body := string(frame.Payload)
		status := exceptionStatuses[strings.ToLower(frameHeader(frame, ":exception-type"))]
		return providerError(cmp.Or(status, http.StatusInternalServerError), 0, body)
	case "error":
		code := frameHeader(frame, ":error-code")
		status := cmp.Or(exceptionStatuses[strings.ToLower(code)], http.StatusInternalServerError)
		return providerError(status, 0, cmp.Or(frameHeader(frame, ":error-message"), code))
	}
	return nil
}

func frameHeader(frame eventstream.Message, name string) string {
	value, _ := frame.Headers.Get(name).(eventstream.StringValue)
	return string(value)
}

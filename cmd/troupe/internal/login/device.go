package login

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/protocol"
)

// slowDownBy is what RFC 8628 adds to the interval.
const slowDownBy = 5 * time.Second

var (
	// ErrNoIssuer means that the host takes only tokens that an admin has made.
	ErrNoIssuer = errors.New("the host has no issuer to sign in through")
	errExpired  = errors.New("the code has expired before anyone approved it; run troupe login again")
)

// Caller calls a host's routes.
type Caller interface {
	Call(ctx context.Context, method, path string, body, reply any) error
}

// ByDevice signs in by the device flow, and returns the token. show tells the person what to do.
// It outlasts a restart of the host.
func ByDevice(ctx context.Context, host Caller, show func(protocol.DeviceCode)) (secret string, err error) {
	var code protocol.Data[protocol.DeviceCode]
	err = host.Call(ctx, http.MethodPost, "/auth/device", nil, &code)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Tag == protocol.TagNoIssuer {
		return "", ErrNoIssuer
	}
	if err != nil {
		return "", err
	}
	show(code.Data)

	deadline := time.Now().Add(time.Duration(code.Data.ExpiresIn) * time.Second)
	interval := time.Duration(max(code.Data.Interval, 1)) * time.Second
	for await.Sleep(ctx, interval) {
		var answer protocol.Data[protocol.DeviceAnswer]
		err := host.Call(ctx, http.MethodPost, "/auth/device/token", protocol.DeviceRequest{DeviceCode: code.Data.DeviceCode}, &answer)
		switch {
		case err != nil && !mayPass(err):
			return "", err
		case answer.Data.Token != nil:
			return answer.Data.Token.Token, nil
		case time.Now().After(deadline):
			return "", errors.Join(errExpired, err)
		case answer.Data.SlowDown:
			interval += slowDownBy
		}
	}
	return "", context.Cause(ctx)
}

// mayPass reports whether a host is only down or busy.
func mayPass(err error) bool {
	refusal, answered := errors.AsType[*protocol.Error](err)
	if !answered {
		return true
	}
	byProxy := refusal.Tag == "" && refusal.Status >= http.StatusBadGateway
	return byProxy || refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusServiceUnavailable
}

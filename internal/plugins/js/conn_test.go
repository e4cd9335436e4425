package js

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
)

func TestOrderedCallsWaitForEachOtherAndNoOthersDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ran, release := newConn(defaultLimits), make(chan string, 3), make(chan struct{})
		defer c.end(errUnloaded)
		go c.write(io.Discard)
		c.handle(map[string]handler{
			"slow":  orderedNoResult(func(any) error { <-release; ran <- "slow"; return nil }),
			"next":  orderedNoResult(func(any) error { ran <- "next"; return nil }),
			"aside": concurrent(func(context.Context, any) (any, error) { ran <- "aside"; return nil, nil }),
		})
		for i, method := range []string{"slow", "next", "aside"} {
			c.receive(message{ID: int64(i), Method: method, Params: json.RawMessage("null")})
			synctest.Wait()
		}
		close(release)
		if got := fmt.Sprintln(<-ran, <-ran, <-ran); got != "aside slow next\n" {
			t.Errorf("the order was %s", got)
		}
	})
}

func TestTheBytesOfCallsUnderWayAreBounded(t *testing.T) {
	c, params := newConn(defaultLimits), make([]byte, 1<<20)
	for i := range maxCallBytes / len(params) {
		c.receive(message{ID: int64(i), Method: "unanswered", Params: params})
	}
	must(t, context.Cause(c.ctx))
	c.receive(message{ID: -1, Method: "unanswered", Params: params})
	failsWith(t, context.Cause(c.ctx), "256 MiB of calls")
}

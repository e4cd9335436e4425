package feed

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/secret"
)

const outputSecret = "sk-0123456789abcdef"

// startOutputs starts n commands' outputs, and returns a function that lets time pass and
// counts their notices so far.
func startOutputs(n int) (outputs []*Output, noticesAfter func(time.Duration) int) {
	node := &Outputs{Clock: clock.System{}}
	secrets := secret.NewList()
	secrets.Add(nil, []string{outputSecret})
	var notices atomic.Int64
	for range n {
		o := node.New("ses_x", lifecycle.Ticket{}, secrets, func() { notices.Add(1) })
		o.Begin("make KEY=" + outputSecret)
		outputs = append(outputs, o)
	}
	return outputs, func(d time.Duration) int {
		time.Sleep(d)
		synctest.Wait()
		return int(notices.Load())
	}
}

func TestAQuickCommandCausesNoEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outputs, noticesAfter := startOutputs(1)
		o := outputs[0]
		o.Add("done\n")
		noticesAfter(OutputInterval - 1)
		o.End()
		_, announced := o.Last(nil)
		if n := noticesAfter(time.Hour); n != 0 || announced || o.Latest() != nil || o.outputs.waiting.Load() != 0 {
			t.Fatalf("got %d notices, and announced is %v", n, announced)
		}
	})
}

func TestOutputIsJoinedAndRedactedAcrossEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outputs, noticesAfter := startOutputs(1)
		o := outputs[0]
		o.Add("one ")
		o.Add("two " + outputSecret[:12])
		if n := noticesAfter(time.Hour); n != 1 {
			t.Fatalf("got %d notices before a Take", n)
		}
		first := o.Take()
		o.Add(outputSecret[12:] + " three")
		second := o.Take()
		redacted := o.secrets.Redact(outputSecret)
		if first.Text != "one two " || first.Command != "make KEY="+redacted || first.Started == 0 {
			t.Errorf("the first event is %+v", first)
		}
		if second.Text != redacted+" three" || second.Offset != first.End() || second.Started != 0 {
			t.Errorf("the second event is %+v", second)
		}
		if got := o.Latest().Text; got != first.Text+second.Text {
			t.Errorf("a late reader gets %q", got)
		}
	})
}

func TestAFloodOfOutputIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outputs, noticesAfter := startOutputs(3 * maxOutputsPerInterval)
		piece := strings.Repeat("€", 5000)
		for _, o := range outputs {
			for range 20 {
				o.Add(piece)
			}
		}
		if n := noticesAfter(OutputInterval); n != maxOutputsPerInterval {
			t.Errorf("got %d notices in one interval", n)
		}
		if n := noticesAfter(2 * OutputInterval); n != len(outputs) {
			t.Errorf("got %d notices in all", n)
		}
		o := outputs[0]
		got := o.Take()
		if len(got.Text) > MaxOutputBytes || !utf8.ValidString(got.Text) || got.End() != int64(20*len(piece)) {
			t.Errorf("got %d bytes at %d", len(got.Text), got.Offset)
		}
		if len(o.tail) > 2*MaxOutputBytes {
			t.Errorf("%d bytes are kept", len(o.tail))
		}
		o.Skip(100)
		o.Add("end")
		if next := o.Take(); next.Text != "end" || next.Offset != got.End()+100 {
			t.Errorf("after a gap: %q at %d", next.Text, next.Offset)
		}
	})
}

package report

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/ops/backup"
)

func TestOnlyALongJobShowsItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		meter := NewMeter(&log)
		for done := range int64(5) {
			meter.Show(backup.Progress{Task: "Restoring", Done: done, Total: 5})
			time.Sleep(logPace / 2)
		}
		meter.Clear()
		if log.String() != "Restoring: 40%\nRestoring: 80%\n" {
			t.Fatalf("the log has %q", log.String())
		}
	})
}

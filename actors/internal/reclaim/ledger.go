package reclaim

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

// ledgerVersion must rise with every change to what a session needs. Another version is ignored.
const ledgerVersion = 1

// ledger is what one pass leaves for the next. It is a cache: without it, a pass reads everything.
type ledger struct {
	Version  int
	Sessions map[string]entry
	// Settled has a digest of each place's sessions and pack, as they were when it had nothing to free.
	Settled map[place]string
}

// ledgerPath is beside the packs, so that a restore takes both away.
func ledgerPath(dataDir string) string { return filepath.Join(dataDir, "snapshots", "needs.json") }

func loadLedger(path string) ledger {
	var l ledger
	text, _ := os.ReadFile(path) // No text does not decode.
	err := json.Unmarshal(text, &l)
	if err != nil || l.Version != ledgerVersion || l.Sessions == nil || l.Settled == nil {
		return ledger{Version: ledgerVersion, Sessions: map[string]entry{}, Settled: map[place]string{}}
	}
	return l
}

func (l ledger) save(path string) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, text, 0o600)
}

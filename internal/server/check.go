package server

import (
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/server/upgrade"
	"github.com/troupe/troupe/persistence"
)

// Check returns what would keep [Start] from succeeding, as far as that shows without the
// port and the journal. It changes nothing, so another host may be running.
func Check(o Options) (upgrade.Report, error) {
	report := upgrade.Report{Version: Version, Format: persistence.FormatVersion, Protocol: upgrade.Protocol}
	cfg, err := config.Load(config.Source{
		File:     o.Host.ConfigFile,
		Inline:   o.Host.Config,
		Inherit:  o.Host.InheritConfig,
		Model:    o.Host.Model,
		CacheDir: filepath.Join(o.Host.DataDir, "cache"),
		ReadOnly: true,
	})
	if err != nil {
		return report, err
	}
	if o.CertFile != "" {
		if _, err := newCertificates(o.CertFile, o.KeyFile, nil, zap.NewNop()); err != nil {
			return report, err
		}
	}
	if o.Cluster != nil {
		if err := o.Cluster.Check(); err != nil {
			return report, err
		}
	}
	if o.Password == "" {
		if _, err := KeptPassword(o.Host.DataDir); err != nil {
			return report, err
		}
	}
	return report, sandbox.Require(cfg.Sandbox.Level)
}

// checkSuccessor returns why a program that has passed its own check cannot follow this one.
func checkSuccessor(o Options, next upgrade.Report) error {
	switch {
	case next.Format < persistence.FormatVersion:
		return fmt.Errorf("release %s is too old to read this data folder", next.Version)
	case next.Format > persistence.FormatVersion && o.Cluster != nil:
		return fmt.Errorf("release %s has a newer data format: stop all nodes, and start them on it", next.Version)
	}
	// A pipe would seem to hold an empty config, which restricts nothing.
	if info, err := os.Stat(o.Host.ConfigFile); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return fmt.Errorf("the config %s is a pipe, which cannot be read again", o.Host.ConfigFile)
	}
	return nil
}

package server

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/server/upgrade"
	"github.com/troupe/troupe/persistence"
)

// catalogTimeout is how long a check waits for the catalogue of models. An upgrade gives the whole check 15 s.
const catalogTimeout = 5 * time.Second

// Check returns what would keep [Start] from succeeding, as far as that shows without the
// port and the journal. It changes nothing, so another host may be running.
func Check(ctx context.Context, o Options) (upgrade.Report, error) {
	report := upgrade.Report{Version: Version, Format: persistence.FormatVersion, Protocol: upgrade.Protocol}
	keys, err := secret.KeysOf(o.Host.DataDir, os.Getenv)
	if err != nil {
		return report, err
	}
	cfg, err := config.Load(config.Source{
		StoredKeys: o.Cluster != nil || keys.Exist(),
		File:       o.Host.ConfigFile,
		Inline:     o.Host.Config,
		Inherit:    o.Host.InheritConfig,
		Model:      o.Host.Model,
		CacheDir:   filepath.Join(o.Host.DataDir, "cache"),
		ReadOnly:   true,
	})
	if err != nil {
		return report, err
	}
	if err := checkDefaultModel(ctx, cfg); err != nil {
		report.NoModel = err.Error()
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

// checkDefaultModel fetches the catalogue only if there is no usable model without it.
func checkDefaultModel(ctx context.Context, cfg *config.Config) error {
	if _, err := cfg.Endpoint(cfg.Model()); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	cfg.AwaitDefault(ctx)
	cfg.AwaitCatalog(ctx, cfg.Model())
	_, err := cfg.Endpoint(cfg.Model())
	return err
}

// checkSuccessor returns why a program that has passed its own check cannot follow this one.
func (s *Server) checkSuccessor(next upgrade.Report) error {
	o := s.options
	_, noModel := s.Host.DefaultModel()
	switch {
	case next.Format < persistence.FormatVersion:
		return fmt.Errorf("release %s is too old to read this data folder", next.Version)
	case next.Format > persistence.FormatVersion && o.Cluster != nil:
		return fmt.Errorf("release %s has a newer data format: stop all nodes, and start them on it", next.Version)
	case next.NoModel != "" && noModel == nil:
		// A host starts without a default model, but the turns under way would fail.
		return fmt.Errorf("the host would lose its default model: %s", next.NoModel)
	}
	// A pipe would seem to hold an empty config, which restricts nothing.
	if info, err := os.Stat(o.Host.ConfigFile); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return fmt.Errorf("the config %s is a pipe, which cannot be read again", o.Host.ConfigFile)
	}
	return nil
}

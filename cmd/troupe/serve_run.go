package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/front/uplink"
	"github.com/troupe/troupe/internal/server"
	"github.com/troupe/troupe/internal/server/upgrade"
	"github.com/troupe/troupe/internal/server/upgrade/early"
)

// daemon is a running troupe serve.
type daemon struct {
	cmd     *cobra.Command
	options server.Options
	link    uplink.Options
	log     *zap.Logger
	program upgrade.Program
	manager server.ServiceManager
	// The first signal ends stop, and the second ends force.
	stop, force context.Context
	drain       context.CancelFunc

	server *server.Server
}

// serve runs a host until a signal stops it, or replaces the program.
func serve(cmd *cobra.Command, o server.Options, link uplink.Options) (err error) {
	early.Catch()
	stop, force, release := contextsOf(cmd.Context(), early.Stops)
	defer release()
	context.AfterFunc(force, func() { early.Release() }) // A third signal ends the process.
	d := &daemon{cmd: cmd, link: link, log: o.Host.Logger, force: force}
	d.stop, d.drain = context.WithCancel(stop)
	defer d.drain()
	d.program, o.Inherited, err = upgrade.Resume()
	if err != nil {
		return err
	}
	d.manager = server.TakeServiceManager()
	d.options = o

	if err := d.start(); err != nil {
		return err
	}
	if o.Inherited != nil {
		d.server.CountUpgrade(server.Upgraded)
		d.log.Info("upgraded", zap.String("version", server.Version))
	}
	d.announce("")
	if o.Inherited != nil && o.Inherited.Again {
		early.AskForUpgrade()
	}
	return d.run()
}

func (d *daemon) start() (err error) {
	o := d.options
	o.Starting = d.stop
	if o.Inherited != nil {
		o.Starting = d.force // Only an open host can drain the commands that it has inherited.
	}
	d.server, err = server.Start(o)
	if errors.Is(err, syscall.EADDRINUSE) && o.Cluster == nil {
		return fmt.Errorf("%w: choose another with --port, or any free one with --port 0", err)
	}
	if err != nil {
		return err
	}

	d.log.Info("host started",
		zap.String("version", server.Version), zap.Int("pid", os.Getpid()), zap.String("data", o.Host.DataDir))
	if o.Password == "" {
		d.log.Info("the password is kept in " + server.PasswordFile(o.Host.DataDir))
	}
	if model, err := d.server.Host.DefaultModel(); err != nil {
		d.log.Warn(err.Error())
	} else {
		d.log.Info("the default model is " + model.String())
	}
	if o.Cluster != nil {
		if err := awaitJoin(o.Starting, d.server); err != nil {
			return errors.Join(err, d.server.Close(d.force))
		}
	}
	if d.link.URL != "" {
		d.link.Logger = d.log
		d.server.StartUplink(d.link)
	}
	return nil
}

// announce says that the host has started. trouble is for the service's status, and may be "".
func (d *daemon) announce(trouble string) {
	// One write, since clients match the line as it arrives. A closed stdout is fine.
	_, _ = fmt.Fprintf(d.cmd.OutOrStdout(), "server listening on %s\n", d.server.URL)
	d.reportReady(trouble)
}

func (d *daemon) reportReady(trouble string) {
	status := fmt.Sprintf("%s is listening on %s", server.Version, d.server.URL)
	if trouble != "" {
		status += ". " + d.server.Redact(trouble)
	}
	d.manager.Ready(status)
}

func (d *daemon) run() error {
	var failure error
	for failure == nil && d.stop.Err() == nil {
		select {
		case <-d.stop.Done():
		case failure = <-d.server.Failed():
		case failure = <-d.server.Host.Failed():
		case <-early.Upgrades:
			if err := d.upgrade(); err != nil {
				return err
			}
		}
	}
	d.log.Info("draining: running tools may finish, unless a second signal comes")
	d.manager.Stopping("Draining")
	if err := errors.Join(failure, d.server.Close(d.force)); err != nil {
		return err
	}
	d.log.Info("host stopped")
	return nil
}

// upgrade replaces the program. If it returns nil, this one goes on with an open server.
func (d *daemon) upgrade() error {
	d.log.Info("upgrading: checking the binary and the config, and waiting for calls that cannot be handed over",
		zap.String("binary", d.program.Path))
	d.manager.Reloading("Upgrading to " + d.program.Path)
	forget := context.AfterFunc(d.stop, func() { d.log.Info("the upgrade is called off, since the host is to stop") })
	defer forget()
	handOver, err := d.server.PrepareUpgrade(d.stop, d.program)
	if err != nil && d.stop.Err() != nil {
		return nil
	}
	if err != nil {
		d.server.CountUpgrade(server.UpgradeRefused)
		d.log.Error("the upgrade is refused, and the host goes on as it was", zap.Error(err))
		d.reportReady("The upgrade was refused: " + err.Error())
		return nil
	}
	defer handOver.Binary.Close()

	d.log.Info("handing over", zap.String("version", handOver.Binary.Version))
	state, err := handOver.Finish(d.force)
	if err != nil {
		d.log.Warn("the host has not closed cleanly, and the next one recovers", zap.Error(err))
	}
	execErr := d.exec(handOver.Binary, state)

	d.options.Inherited = state
	if err := d.start(); err != nil {
		return errors.Join(execErr, err)
	}
	if execErr != nil {
		d.server.CountUpgrade(server.UpgradeFailed)
		d.log.Error("the upgrade has failed, and the host goes on with its old program", zap.Error(execErr))
		d.announce("The upgrade failed: " + execErr.Error())
	}
	return nil
}

// exec returns nil if a signal has asked the host to stop, which the next program would not know.
func (d *daemon) exec(binary *upgrade.Binary, state *upgrade.State) error {
	stopping := early.Release()
	defer early.Catch()
	if stopping {
		d.drain()
		return nil
	}
	state.Again = len(early.Upgrades) > 0
	return fmt.Errorf("run %s: %w", d.program.Path, binary.Exec(state))
}

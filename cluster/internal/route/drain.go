package route

import (
	"context"
	"encoding/json"
	"time"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

// DrainReport is a node's own account of its drain.
type DrainReport struct {
	Draining bool
	Progress port.DrainProgress
}

// Drain has a node begin its drain. A deadline, unless nil, replaces any earlier one.
func (r *Router) Drain(ctx context.Context, to member.Member, deadline *time.Duration) error {
	drain := &wire.Drain{DeadlineNanos: (*int64)(deadline)}
	if to.Address == r.config.Self.Address() {
		return r.serveDrain(drain)
	}
	_, err := r.callRepeatable(ctx, to, &wire.Request{Service: &wire.Request_Drain{Drain: drain}})
	return err
}

func (r *Router) serveDrain(drain *wire.Drain) error {
	if err := r.config.Self.Drain(); err != nil {
		return err
	}
	if drain.DeadlineNanos != nil {
		r.config.Self.SetDrainDeadline(time.Duration(drain.GetDeadlineNanos()))
	}
	return nil
}

// DrainReport asks a node how far its drain is.
func (r *Router) DrainReport(ctx context.Context, to member.Member) (DrainReport, error) {
	if to.Address == r.config.Self.Address() {
		return r.ownDrainReport(), nil
	}
	request := &wire.Request{Service: &wire.Request_DrainStatus{DrainStatus: &wire.DrainStatus{}}}
	reply, err := r.callRepeatable(ctx, to, request)
	if err != nil {
		return DrainReport{}, err
	}
	report := DrainReport{Draining: reply.GetDrainProgress().GetDraining()}
	err = json.Unmarshal(reply.GetDrainProgress().GetTools(), &report.Progress)
	return report, err
}

func (r *Router) ownDrainReport() DrainReport {
	return DrainReport{Draining: r.config.Self.Retired(), Progress: r.config.Workload.DrainProgress()}
}

func (r *Router) serveDrainStatus() (*wire.Reply, error) {
	report := r.ownDrainReport()
	tools, err := json.Marshal(report.Progress)
	if err != nil {
		return nil, err
	}
	progress := &wire.DrainProgress{Draining: report.Draining, Tools: tools}
	return &wire.Reply{Outcome: &wire.Reply_DrainProgress{DrainProgress: progress}}, nil
}

// callRepeatable makes a call that may be performed again. All its errors are temporary.
func (r *Router) callRepeatable(ctx context.Context, to member.Member, request *wire.Request) (*wire.Reply, error) {
	request.Repeatable = true
	reply, err := r.call(ctx, to, request)
	if err != nil {
		return nil, replog.Unavailable(err)
	}
	return reply, replog.Unavailable(failureOf(to.Address, reply))
}

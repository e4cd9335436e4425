package observe

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// vitalsTimeout keeps a scrape quick while a cluster's logs do not answer.
const vitalsTimeout = 2 * time.Second

// ReadVitals reads a host's vitals. It is a [prometheus.Collector] of them, as gauges.
type ReadVitals func(context.Context) (port.Vitals, error)

// Describe sends no description, since the set of gauges depends on what can be read.
func (ReadVitals) Describe(chan<- *prometheus.Desc) {}

// Collect sends the gauges that it can read. It does not fail the scrape for the others, since
// a host in trouble is when metrics matter most.
func (read ReadVitals) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), vitalsTimeout)
	defer cancel()
	v, err := read(ctx)
	g := gauges(out)
	g.set("ready", "1 if the host takes new work.", oneIf(v.Ready))
	g.set("overloaded", "1 while new prompts are held back.", oneIf(v.Overloaded))
	g.set("runners", "Model streams, tool calls and other work under way.", v.Runners)
	g.set("sessions_resident", "Sessions in memory.", v.Resident)
	g.set("plugin_processes", "JavaScript plugins that are running.", v.PluginProcesses)
	g.set("plugins_failed", "Plugins that have failed, once for each directory.", v.FailedPlugins)
	g.set("plugin_guards_failed", "Failed plugins that check tool calls, which now ask a person.", v.FailedGuards)
	g.count("plugin_restarts_total", "Attempts to start a crashed plugin again.", int64(v.PluginRestarts))
	g.workspaces(v.Workspaces)
	if v.FreeBytes >= 0 {
		g.set("disk_free_bytes", "The space left on the data folder's disk.", int(v.FreeBytes))
	}
	if err == nil {
		for _, state := range []session.State{session.Running, session.Waiting, session.Cancelling} {
			g.setState("sessions_active", "Sessions whose turn is not over.", string(state), v.Active[state])
		}
		g.set("sessions_asking", "Sessions that wait for an approval or an answer.", v.Asking)
		g.set("cancels_stuck", "Cancels whose work has not stopped in good time.", v.Stuck)
	}
	if v.Cluster != nil {
		g.cluster(v.Cluster)
	}
}

type gauges chan<- prometheus.Metric

// count sends a figure that only grows.
func (g gauges) count(name, help string, value int64) {
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, nil), prometheus.CounterValue, float64(value))
}

func (g gauges) workspaces(v port.WorkspaceVitals) {
	g.set("workspaces_on_disk", "Managed workspaces that have a checkout on this node.", v.OnDisk)
	g.count("workspace_checkpoints_total", "Checkpoints that were made durable.", v.Checkpoints)
	g.count("workspace_checkpoint_bytes_total", "The size of those checkpoints.", v.CheckpointBytes)
	g.count("workspace_checkpoint_failures_total", "Attempts at a checkpoint that have failed.", v.CheckpointFailures)
	g.count("workspace_rebuilds_total", "Checkouts that were made anew from a checkpoint.", v.Rebuilds)
	g.count("workspace_evictions_total", "Idle checkouts that have left the disk.", v.Evictions)
}

func (g gauges) cluster(status *port.Status) {
	g.set("cluster_quorum", "1 if this node can write.", oneIf(status.Quorum))
	nodes := map[port.State]int{
		port.Joining:    0,
		port.Up:         0,
		port.Draining:   0,
		port.Drained:    0,
		port.Skewed:     0,
		port.Silent:     0,
		port.Restarting: 0,
		port.Down:       0,
	}
	for _, node := range status.Nodes {
		nodes[node.State]++
	}
	for state, n := range nodes {
		g.setState("cluster_nodes", "The nodes, as this one sees them.", string(state), n)
	}
	var degraded, damaged, scrubAge int
	for _, log := range status.Logs {
		degraded += oneIf(log.Leader == "" || len(log.Behind) > 0)
		damaged += len(log.Damaged)
		scrubAge = max(scrubAge, log.ScrubAge)
	}
	g.set("cluster_logs_degraded", "Logs with no leader, or with a replica behind.", degraded)
	g.set("cluster_replicas_damaged", "Replicas in which the latest scrub found messages missing.", damaged)
	g.set("cluster_scrub_age_seconds", "The longest that a replica has gone without a scrub.", scrubAge)
}

func (g gauges) set(name, help string, value int) {
	desc := prometheus.NewDesc(prefix+name, help, nil, nil)
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value))
}

func (g gauges) setState(name, help, state string, value int) {
	desc := prometheus.NewDesc(prefix+name, help, []string{"state"}, nil)
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), state)
}

func oneIf(set bool) int {
	if set {
		return 1
	}
	return 0
}

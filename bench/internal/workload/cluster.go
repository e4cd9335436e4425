package workload

import (
	"context"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/server"
)

const clusterPath = "/api/troupe/cluster"

// startCluster returns once every node sees all of them up.
func (t *Trial) startCluster(ctx context.Context) (err error) {
	if t.cluster, err = server.StartCluster(ctx, t.spec, t.nodes); err != nil {
		return err
	}
	t.connect(t.cluster)
	agreeing := 0 // Calls go to the nodes in turn, so t.nodes answers in a row cover them all.
	err = t.client.Poll(ctx, "the nodes to join", func() (bool, error) {
		st, err := t.client.Get(ctx, clusterPath)
		up := len(st.Get(`data.nodes.#(state=="up")#`).Array())
		if up < t.nodes {
			agreeing = 0
		} else {
			agreeing++
		}
		return agreeing == t.nodes, err
	})
	if err != nil {
		t.cluster.Kill()
	}
	return err
}

func (t *Trial) connect(nodes server.Cluster) {
	t.client = client.New(nodes.URLs(), nodes[0].Password, t.model, t.Timeout)
}

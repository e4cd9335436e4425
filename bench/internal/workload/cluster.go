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
	whole := 0 // The calls go to the nodes in turn.
	err = t.client.Poll(ctx, "the nodes to join", func() (bool, error) {
		st, err := t.client.Get(ctx, clusterPath)
		if whole++; len(st.Get(`data.nodes.#(state=="up")#`).Array()) < t.nodes {
			whole = 0
		}
		return whole == t.nodes, err
	})
	if err != nil {
		t.cluster.Kill()
	}
	return err
}

func (t *Trial) connect(nodes server.Cluster) {
	t.client = client.New(nodes.URLs(), nodes[0].Password, t.model, t.Timeout)
}

package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/loopback"
	"github.com/troupe/troupe/internal/base/term"
)

const clusterNodes = 3

// openCluster starts the nodes side by side, since none is ready without the others.
func (d *demo) openCluster(ctx context.Context) error {
	d.introduce()
	addresses, err := loopback.Nodes(clusterNodes)
	if err != nil {
		return err
	}
	secret := rand.Text()
	errs := make([]error, clusterNodes)
	var wg sync.WaitGroup
	for i, address := range addresses {
		node := *d.host
		node.name = fmt.Sprint("node", i+1)
		node.address = address
		node.args = []string{"--cluster-addr", address, "--peers", strings.Join(addresses, ",")}
		node.env = []string{"TROUPE_CLUSTER_SECRET=" + secret}
		d.nodes = append(d.nodes, &node)
		wg.Go(func() { errs[i] = node.start(ctx) })
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, node := range d.nodes {
		if err := node.awaitReady(ctx); err != nil {
			return err
		}
		d.detail(fmt.Sprintf("%s is pid %d, on %s, with the cluster address %s",
			node.name, node.pid(), node.url, node.address))
	}
	d.host = d.nodes[0]
	return nil
}

// awaitReady waits until the node can list sessions, which needs a quorum.
func (h *host) awaitReady(ctx context.Context) error {
	return until(ctx, func() bool {
		_, err := h.Active(ctx)
		return err == nil
	})
}

// loseNode kills the node that runs a stream and has a checkout, and takes its disk away.
func (d *demo) loseNode(ctx context.Context) error {
	d.heading("2. A node is lost, with its disk")
	dir, err := d.workspace("explain", nil)
	if err != nil {
		return err
	}
	writer, err := d.startStalledStream(ctx, dir)
	if err != nil {
		return err
	}
	before, err := d.host.Status(ctx, writer)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(d.nodes, func(h *host) bool { return h.address == before.Node })
	if i < 0 {
		return fmt.Errorf("session A is on %q, which is none of the nodes", before.Node)
	}
	lost := d.nodes[i]
	d.host = d.nodes[(i+1)%clusterNodes]
	files, err := d.changeFiles(ctx, lost)
	if err != nil {
		return err
	}
	if err := d.prompt(ctx, writer, followUpPrompt, session.Queue); err != nil {
		return err
	}
	pid := lost.pid()
	began := time.Now()
	killed := lost.end(syscall.SIGKILL)
	d.say(fmt.Sprintf("A runs on %s too. It gets a second prompt through %s, and at once:", lost.name, d.host.name))
	d.say(d.style.Bad(fmt.Sprintf("$ kill -9 %d && rm -r %s", pid, lost.name)))
	if err := os.RemoveAll(lost.path(lost.name)); err != nil {
		return err
	}
	d.detail("The others wait for its lease to expire, so that no tool can run in two places…")
	if err := until(ctx, func() bool { return d.script.explained.Load() > 1 }); err != nil {
		return err
	}
	took := time.Since(began).Round(time.Second)
	after, err := d.host.Status(ctx, writer)
	if err != nil {
		return err
	}
	d.claim(killed && after.Node != "" && after.Node != before.Node,
		"After %v, with nobody's help, A went on at %s.", took, after.Node)
	if err := d.checkRecovered(ctx, writer); err != nil {
		return err
	}
	if err := d.checkFilesMoved(ctx, files); err != nil {
		return err
	}
	return d.replaceNode(ctx, lost)
}

func (d *demo) replaceNode(ctx context.Context, node *host) error {
	d.heading("3. An empty node takes its place")
	if err := node.start(ctx); err != nil {
		return err
	}
	if err := node.awaitReady(ctx); err != nil {
		return err
	}
	d.detail(fmt.Sprintf("%s is now pid %d, with a new data folder.", node.name, node.pid()))
	d.host = node
	intact, err := d.countIntact(ctx)
	if err == nil {
		d.claim(intact == d.Sessions, "It serves the first part's %s, whole.", term.Count(d.Sessions, "session"))
	}
	return err
}

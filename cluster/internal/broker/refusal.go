package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	probeInterval = time.Second
	maxGreeting   = 16 << 10
)

// watchRefusals finds out why voters stay out of reach, which NATS does not say.
func (b *Broker) watchRefusals() {
	for {
		var refusals []error
		for _, peer := range b.votersToProbe() {
			if err := b.probe(peer); err != nil {
				b.warn("a voter refuses this node", err)
				refusals = append(refusals, err)
			}
		}
		if len(refusals) > voters/2 {
			b.fail(fmt.Errorf("the cluster refuses this node: %w", errors.Join(refusals...)))
			return
		}
		select {
		case <-time.After(probeInterval):
		case <-b.life.Done():
			return
		}
	}
}

// votersToProbe returns the voters to probe: none while the node is connected.
func (b *Broker) votersToProbe() []string {
	if b.fullyConnected() {
		return nil
	}
	return b.options.others()
}

// fullyConnected reports whether a voter reaches both others, or a worker any voter.
func (b *Broker) fullyConnected() bool {
	if b.voter == nil {
		return b.conn.IsConnected()
	}
	return b.voter.server().NumRemotes() == voters-1
}

// probe returns an error only if peer answers, and does not belong with this node.
func (b *Broker) probe(peer string) error {
	name, err := b.greeting(peer)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s has a different cluster secret, or a certificate that this node does not trust: %w", peer, err)
	}
	if err != nil && strings.HasPrefix(err.Error(), "remote error: tls") {
		return fmt.Errorf("%s does not trust this node's certificate: %w", peer, err)
	}
	if ours := b.options.clusterName(); err == nil && name != ours {
		return fmt.Errorf("%s has a different peer list: %q, and this node has %q", peer, name, ours)
	}
	return nil
}

// greeting returns the cluster name with which peer greets a client.
func (b *Broker) greeting(peer string) (string, error) {
	ctx, cancel := context.WithTimeout(b.life, dialTimeout)
	defer cancel()
	dialer := tls.Dialer{Config: b.options.Trust.Client()}
	conn, err := dialer.DialContext(ctx, "tcp", addrWithPortOffset(peer, clientPort))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	line, err := bufio.NewReader(io.LimitReader(conn, maxGreeting)).ReadString('\n')
	if err != nil {
		return "", err
	}
	var info struct{ Cluster string }
	err = json.Unmarshal([]byte(strings.TrimPrefix(line, "INFO ")), &info)
	return info.Cluster, err
}

package broker

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

const (
	// A peer that leaves maxPings pings unanswered is dropped at the next.
	pingInterval = time.Second
	maxPings     = 3

	reconnectWait = 250 * time.Millisecond
	dialTimeout   = 2 * time.Second
	// writeTimeout is how long a peer that does not read may hold up a write.
	writeTimeout = 5 * time.Second
)

// connect makes a connection, which lasts until it is closed.
func (b *Broker) connect() (*nats.Conn, error) {
	o := b.options
	options := []nats.Option{
		nats.Name(o.Addr),
		nats.NoEcho(),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectOnFlusherError(),
		// A write that was given up on must not arrive minutes later.
		nats.ReconnectBufSize(-1),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectWait, reconnectWait),
		nats.Timeout(dialTimeout),
		nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.warn("NATS reports an error", err) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { b.warn("lost the connection to NATS", err) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { b.warn("cannot connect to NATS", err) }),
		nats.ReconnectHandler(func(nc *nats.Conn) {
			b.logger.Info("connected to NATS", zap.String("server", nc.ConnectedServerName()))
		}),
	}
	if b.voter != nil {
		return nats.Connect("", append(options, nats.InProcessServer(b.voter), nats.Token(o.clusterName()))...)
	}
	options = append(options,
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(maxPings), nats.FlusherTimeout(writeTimeout))
	if o.URL == "" {
		var urls []string
		for _, peer := range o.Peers {
			urls = append(urls, "tls://"+addrWithPortOffset(peer, clientPort))
		}
		options = append(options, nats.Secure(o.Trust.Client()), nats.TLSHandshakeFirst(), nats.Token(o.clusterName()))
		return nats.Connect(strings.Join(urls, ","), options...)
	}
	if o.Credentials != "" {
		if _, err := os.ReadFile(o.Credentials); err != nil {
			return nil, fmt.Errorf("read the credentials: %w", err)
		}
		options = append(options, nats.UserCredentials(o.Credentials))
	}
	return nats.Connect(o.URL, options...)
}

// checkURLs refuses what nats.go would refuse with an error that quotes the
// URL, and with it the password.
func checkURLs(list string) error {
	for i, raw := range strings.Split(list, ",") {
		raw = strings.TrimSpace(raw)
		if !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		u, err := url.Parse(raw)
		if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return fmt.Errorf("NATS URL number %d is not like nats://USER:PASSWORD@HOST:PORT; "+
				"percent-encode any punctuation in a password", i+1)
		}
	}
	return nil
}

func (b *Broker) warn(what string, err error) {
	if err != nil && b.repeats.admit(what+err.Error()) {
		b.logger.Warn(what, zap.Error(err))
	}
}

package broker

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe/troupe/internal/base/await"
)

const (
	maxKeyBytes  = 512
	maxDataBytes = 900 << 10

	// quietFailures is how many tries Open makes before it says that it waits.
	quietFailures = 50

	streamPrefix = "troupe-"
	idMetadata   = "troupe.id"
	// The last token of a subject is barrierToken, or keyToken and the key.
	barrierToken = "b"
	keyToken     = "k"
)

var (
	errClosed = errors.New("the connection to the log is closed")

	validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
)

// A Message is one entry of a log.
type Message struct {
	Seq  uint64
	Key  string
	Data []byte
}

// A Log is a replicated sequence of messages. It is safe for concurrent use.
type Log struct {
	broker     *Broker
	id         string
	name       string
	stream     string
	latestOnly bool
	// Messages are stored under the subject prefix, and announced under feed.
	prefix, feed string

	barriers barriers
	progress progress
}

// Open gets or creates the log called name, and retries until ctx ends. With
// latestOnly each append replaces its key's last message. Creating a log takes
// all three voters.
func (b *Broker) Open(ctx context.Context, name string, latestOnly bool) (*Log, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("the log name %q does not match %s", name, validName)
	}
	l := b.newLog(streamPrefix + name)
	l.latestOnly = latestOnly
	config := l.config()
	info, err := l.getOrCreate(ctx, config)
	for failures := 0; err != nil; failures++ {
		if failures >= quietFailures {
			b.warn("waiting for the cluster's log", err)
		}
		if err := b.pause(ctx, failures, err); err != nil {
			return nil, fmt.Errorf("open the log %s: %w", name, err)
		}
		info, err = l.getOrCreate(ctx, config)
	}
	l.id = info.Config.Metadata[idMetadata]
	if l.id == "" || info.Config.MaxMsgsPer != config.MaxMsgsPer {
		return nil, fmt.Errorf("the NATS stream %s exists, but was made for another purpose", l.stream)
	}
	if b.voter != nil {
		// A wiped voter that learns of a stream from a snapshot knows that it is
		// not new. From the entry that created it, it could think itself the
		// stream's first leader. Only the leader of the metadata succeeds here.
		_ = b.voter.server().JetStreamSnapshotMeta()
	}
	return l, nil
}

func (b *Broker) newLog(stream string) *Log {
	name := strings.TrimPrefix(stream, streamPrefix)
	l := &Log{
		broker: b,
		name:   name,
		stream: stream,
		prefix: "troupe.log." + name + ".",
		feed:   "troupe.feed." + name + ".",
	}
	l.progress.nudge = await.NewFlag()
	l.progress.waiters = map[chan struct{}]uint64{}
	return l
}

func (l *Log) getOrCreate(ctx context.Context, config server.StreamConfig) (*server.StreamInfo, error) {
	info, err := l.info(ctx)
	if hasCode(err, server.JSStreamNotFoundErr) {
		// Of nodes that race here one wins, and the others get its stream.
		return l.askInfo(ctx, server.JSApiStreamCreateT, config)
	}
	return info, err
}

func (l *Log) config() server.StreamConfig {
	config := server.StreamConfig{
		Name:        l.stream,
		Subjects:    []string{l.prefix + "*"},
		Storage:     server.FileStorage,
		Replicas:    voters,
		MaxMsgsPer:  -1,
		AllowRollup: true,
		AllowDirect: true,
		DenyDelete:  true,
		RePublish:   &server.RePublish{Source: l.prefix + ">", Destination: l.feed + ">"},
		Metadata:    map[string]string{idMetadata: rand.Text()},
	}
	if l.latestOnly {
		config.MaxMsgsPer = 1
	}
	return config
}

// ID tells this log from any other of the same name.
func (l *Log) ID() string { return l.id }

func (l *Log) info(ctx context.Context) (*server.StreamInfo, error) {
	info, err := l.askInfo(ctx, server.JSApiStreamInfoT, struct{}{})
	if err == nil && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errors.New("the log has no leader")
	}
	return info, err
}

func (l *Log) askInfo(ctx context.Context, api string, request any) (*server.StreamInfo, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	var info server.StreamInfo
	return &info, l.broker.ask(ctx, &nats.Msg{Subject: fmt.Sprintf(api, l.stream), Data: data}, &info)
}

func (l *Log) subject(key string) (string, error) {
	if len(key) > maxKeyBytes {
		return "", fmt.Errorf("a key of %d bytes is over the limit of %d", len(key), maxKeyBytes)
	}
	return l.prefix + keyToken + base64.RawURLEncoding.EncodeToString([]byte(key)), nil
}

// keyOf reverses subject. It reports false for a barrier.
func keyOf(subject string) (string, bool) {
	escaped, ok := strings.CutPrefix(subject[strings.LastIndexByte(subject, '.')+1:], keyToken)
	key, err := base64.RawURLEncoding.DecodeString(escaped)
	return string(key), ok && err == nil
}

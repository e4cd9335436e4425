package broker

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	maxKeyBytes  = 512
	maxDataBytes = 900 << 10

	// requestTimeout is how long one try waits for a leader's answer.
	requestTimeout = 2 * time.Second

	idMetadata = "troupe.id"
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
	broker *Broker
	id     string
	stream string
	// Messages are stored under the subject prefix, and announced under feed.
	prefix, feed string

	barriers barriers
	progress progress
}

// Open gets or creates the log called name, and retries until ctx ends. With
// latestOnly each append replaces its key's last message.
func (b *Broker) Open(ctx context.Context, name string, latestOnly bool) (*Log, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("the log name %q does not match %s", name, validName)
	}
	l := &Log{broker: b, stream: "troupe-" + name, prefix: "troupe.log." + name + ".", feed: "troupe.feed." + name + "."}
	l.progress.nudge, l.progress.waiters = make(chan struct{}, 1), map[chan struct{}]uint64{}
	config := l.config(latestOnly)
	for failures := 0; ; failures++ {
		info, err := l.info(ctx)
		if hasCode(err, server.JSStreamNotFoundErr) {
			// Of nodes that race here one wins, and the others get its stream.
			info, err = l.askInfo(ctx, server.JSApiStreamCreateT, config)
		}
		if err == nil {
			l.id = info.Config.Metadata[idMetadata]
			if l.id == "" || info.Config.MaxMsgsPer != config.MaxMsgsPer {
				return nil, fmt.Errorf("the NATS stream %s exists, but was made for another purpose", l.stream)
			}
			return l, nil
		}
		if err := b.pause(ctx, failures, err); err != nil {
			return nil, fmt.Errorf("open the log %s: %w", name, err)
		}
	}
}

func (l *Log) config(latestOnly bool) server.StreamConfig {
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
	if latestOnly {
		config.MaxMsgsPer = 1
	}
	return config
}

// ID tells this log from any other of the same name.
func (l *Log) ID() string { return l.id }

// Health is what a log's leader knows of its replicas.
type Health struct {
	Leader string
	// Behind are the voters that are offline or not current.
	Behind []string
}

// Health asks the leader once, and fails if there is none.
func (l *Log) Health(ctx context.Context) (Health, error) {
	info, err := l.info(ctx)
	if err != nil {
		return Health{}, fmt.Errorf("ask the leader of %s: %w", l.stream, err)
	}
	h := Health{Leader: info.Cluster.Leader}
	for _, r := range info.Cluster.Replicas {
		if r.Offline || !r.Current {
			h.Behind = append(h.Behind, r.Name)
		}
	}
	slices.Sort(h.Behind)
	return h, nil
}

func (l *Log) info(ctx context.Context) (*server.StreamInfo, error) {
	info, err := l.askInfo(ctx, server.JSApiStreamInfoT, struct{}{})
	if err == nil && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errors.New("the log has no leader")
	}
	return info, err
}

func (l *Log) askInfo(ctx context.Context, api string, request any) (*server.StreamInfo, error) {
	var info server.StreamInfo
	return &info, l.ask(ctx, api, request, &info)
}

// ask makes one request of JetStream's API.
func (l *Log) ask(ctx context.Context, api string, request, reply any) error {
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return l.request(ctx, &nats.Msg{Subject: fmt.Sprintf(api, l.stream), Data: data}, reply)
}

func (l *Log) request(ctx context.Context, m *nats.Msg, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := l.broker.conn.RequestMsgWithContext(ctx, m)
	if err != nil {
		return err
	}
	var failure struct{ Error *server.ApiError }
	if err := json.Unmarshal(answer.Data, &failure); err != nil {
		return err
	}
	if failure.Error != nil {
		return failure.Error
	}
	return json.Unmarshal(answer.Data, reply)
}

func hasCode(err error, code server.ErrorIdentifier) bool {
	failure, ok := errors.AsType[*server.ApiError](err)
	return ok && failure.ErrCode == uint16(code)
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

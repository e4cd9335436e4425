package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A voter offers its replica on these subjects. NATS itself would have any server
// answer a direct get, and has no way to ask a particular one.
const (
	// readSubject takes a stream, and reaches any one voter.
	readSubject = "troupe.read.%s"
	readQueue   = "voters"
	// These take a voter's place in the sorted peer list, and the first a stream too.
	compareSubject = "troupe.voter.%d.read.%s"
	reportSubject  = "troupe.voter.%d.report"

	// The statuses of a direct get.
	statusHeader      = "Status"
	statusEndOfBatch  = "204"
	statusNoMessages  = "404"
	statusUnavailable = "503"
)

func (o Options) voterIndex(voter string) int {
	return slices.Index(slices.Sorted(slices.Values(o.Peers)), voter)
}

func (o Options) replicaSubject(voter, stream string) string {
	return fmt.Sprintf(compareSubject, o.voterIndex(voter), stream)
}

// A reportRequest asks a voter for its reports. It may also ask for a scrub of Stream
// that covers the message UpTo.
type reportRequest struct {
	Stream string
	UpTo   uint64
}

// A report is what a voter says of its replica of one log.
type report struct {
	// Serving is set if the replica is proven, and is not catching up.
	Serving bool
	// Stored is its last message, and Checked the last that a scrub has covered.
	Stored, Checked uint64
	ScrubAge        time.Duration
	// Problem is what that scrub found, and Damaged says that a refill would mend it.
	Problem string
	Damaged bool
}

// askVoter returns a voter's reports, by stream.
func (b *Broker) askVoter(ctx context.Context, voter string, q reportRequest) (map[string]report, error) {
	data, _ := json.Marshal(q) // A string and a number.
	var answer struct{ Reports map[string]report }
	request := &nats.Msg{Subject: fmt.Sprintf(reportSubject, b.options.voterIndex(voter)), Data: data}
	if err := b.ask(ctx, request, &answer); err != nil {
		return nil, fmt.Errorf("%s does not answer", voter)
	}
	return answer.Reports, nil
}

// serve answers for the replica on conn, which must not be the broker's own: that
// does not hear what it sends.
func (rp *repairer) serve(conn *nats.Conn) error {
	o := rp.broker.options
	_, readErr := conn.QueueSubscribe(fmt.Sprintf(readSubject, "*"), readQueue,
		func(m *nats.Msg) { rp.answerRead(conn, m, false) })
	_, compareErr := conn.Subscribe(o.replicaSubject(o.Addr, "*"), func(m *nats.Msg) { rp.answerRead(conn, m, true) })
	_, reportErr := conn.Subscribe(fmt.Sprintf(reportSubject, o.voterIndex(o.Addr)), rp.answerReportRequest)
	return errors.Join(readErr, compareErr, reportErr)
}

// answerRead passes a direct get on to this voter's server, which answers the reader.
// Only a comparison may read a replica that is not proven. What is lost on the way,
// the reader asks for again.
func (rp *repairer) answerRead(conn *nats.Conn, m *nats.Msg, comparing bool) {
	stream := m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]
	local := (*rp.latestLogs.Load())[stream]
	proven, lost := rp.voter.replica.groupStatus(local.group)
	filling := lost || local.raft.Paused
	switch {
	case comparing && filling:
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{statusHeader: {statusNoMessages}}})
	case !comparing && (filling || !proven):
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{statusHeader: {statusUnavailable}}})
	default:
		_ = conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, stream), m.Reply, m.Data)
	}
}

func (rp *repairer) answerReportRequest(m *nats.Msg) {
	var q reportRequest
	if err := json.Unmarshal(m.Data, &q); err != nil || !rp.voter.server().Running() {
		return
	}
	reports := map[string]report{}
	for stream, local := range rp.readLogs() {
		proven, lost := rp.voter.replica.groupStatus(local.group)
		rp.mu.Lock()
		r := rp.record(stream)
		if stream == q.Stream && r.checked < q.UpTo && local.stored >= q.UpTo {
			r.wanted = max(r.wanted, q.UpTo)
			r.asked.Raise()
		}
		reports[stream] = report{
			Serving:  proven && !lost && local.raft.ID != "" && !local.raft.Paused,
			Stored:   local.stored,
			Checked:  r.checked,
			ScrubAge: time.Since(r.ended),
			Problem:  r.problem,
			Damaged:  r.damaged,
		}
		rp.mu.Unlock()
	}
	// A server that stops lets go of its streams, which must not pass for having none.
	if rp.voter.server().Running() {
		data, _ := json.Marshal(struct{ Reports map[string]report }{reports}) // Strings and numbers.
		_ = m.Respond(data)
	}
}

package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A stage is a NATS server without JetStream, on which a test plays the leader and
// the replicas, so as to make their rare mistakes at will.
type stage struct {
	t    *testing.T
	conn *nats.Conn
	log  *Log
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, NoLog: true})
	must(t, err)
	srv.Start()
	t.Cleanup(srv.Shutdown)
	eventually(t, "the server starts", func() bool { return srv.ReadyForConnections(time.Second) })
	s := &stage{t: t}
	s.conn, err = nats.Connect("", nats.InProcessServer(srv), nats.Timeout(testTimeout))
	must(t, err)
	t.Cleanup(s.conn.Close)
	s.on("$JS.API.STREAM.INFO.*", func(m *nats.Msg) {
		_ = m.Respond([]byte(`{"config":{"max_msgs_per_subject":-1,"metadata":{"troupe.id":"x"}},"cluster":{"leader":"x"}}`))
	})
	n := newNode(t, "127.0.0.1:1", nil)
	n.o.URL = srv.ClientURL()
	s.log = n.start().open("log")
	return s
}

func (s *stage) on(subject string, f nats.MsgHandler) {
	_, err := s.conn.Subscribe(subject, f)
	must(s.t, errors.Join(err, s.conn.FlushTimeout(testTimeout)))
}

func ack(seq uint64) []byte { return fmt.Appendf(nil, `{"seq":%d}`, seq) }

func refuse(err *server.ApiError) []byte {
	data, _ := json.Marshal(server.ApiResponse{Error: err})
	return data
}

// send gives a message of the key "k", which follows the one before it.
func (s *stage) send(to string, seq, previousInBatch uint64) {
	subject, _ := s.log.subject("k")
	_ = s.conn.PublishMsg(&nats.Msg{Subject: to, Header: nats.Header{
		server.JSSubject: {subject}, server.JSSequence: {fmt.Sprint(seq)},
		server.JSExpectedLastSubjSeq: {fmt.Sprint(seq - 1)}, server.JSLastSequence: {fmt.Sprint(previousInBatch)},
	}})
}

// Besides its messages, a replica can hold these.
const (
	frozen = 1000 + iota
	// lostOnTheWay is a message that is sent, and does not arrive.
	lostOnTheWay
)

// replicas answers direct gets from each of the given replicas in turn.
func (s *stage) replicas(replicas ...[]uint64) {
	turn := -1
	s.on("$JS.API.DIRECT.GET.*", func(m *nats.Msg) {
		turn++
		var request server.JSApiMsgGetRequest
		_ = json.Unmarshal(m.Data, &request)
		var last uint64
		for _, seq := range replicas[turn%len(replicas)] {
			switch {
			case seq == frozen:
				return
			case seq == lostOnTheWay:
				last++
			case seq >= request.Seq:
				s.send(m.Reply, seq, last)
				last = seq
			}
		}
		end := nats.Header{"Status": {"204"}, server.JSNumPending: {"0"}, server.JSLastSequence: {fmt.Sprint(last)}}
		_ = m.RespondMsg(&nats.Msg{Header: end})
	})
}

func shown(seqs ...uint64) (messages []string) {
	for _, seq := range seqs {
		messages = append(messages, show(Message{Seq: seq, Key: "k"}))
	}
	return messages
}

func TestAppendKnowsWhenItIsInDoubt(t *testing.T) {
	var (
		busy     = refuse(server.NewJSStreamWrongLastSequenceConstantError())
		mismatch = refuse(server.NewJSStreamWrongLastSequenceError(6))
		failure  = refuse(server.NewJSStreamStoreFailedError(errors.New("disk")))
		deposed  = refuse(server.NewJSStreamWrongLastSequenceError(4))
	)
	// Each case gives the answers to each try; the last try's stand for all later.
	for name, c := range map[string]struct {
		tries [][][]byte
		want  string
	}{
		"another write is in flight":       {[][][]byte{{busy}, {busy}, {ack(6)}}, "landed"},
		"the other write wins":             {[][][]byte{{busy}, {mismatch}}, "mismatch"},
		"the answer is lost":               {[][][]byte{{}, {mismatch}}, "doubt"},
		"the answer is late":               {[][][]byte{{}, {busy, ack(6)}, {mismatch}}, "landed"},
		"the leader fails":                 {[][][]byte{{failure}, {mismatch}}, "doubt"},
		"a deposed leader answers first":   {[][][]byte{{deposed, ack(6)}, {deposed, mismatch}}, "landed"},
		"the expectation is of the future": {[][][]byte{{deposed}}, "mismatch"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			var tries atomic.Int32
			s.on(s.log.prefix+"*", func(m *nats.Msg) {
				if strings.HasSuffix(m.Subject, "."+barrierToken) {
					_ = m.Respond(ack(7))
					return
				}
				for _, answer := range c.tries[min(int(tries.Add(1)), len(c.tries))-1] {
					_ = m.Respond(answer)
				}
			})
			start := time.Now()
			seq, err := s.log.Append(testContext(t), "k", 5, nil, false)
			slow := time.Since(start) >= minAnswerWait
			got := fmt.Sprint(seq, err)
			switch {
			case err == nil && seq == 6:
				got = "landed"
			case isDoubt(err):
				got = "doubt"
			case errors.Is(err, ErrMismatch):
				got = "mismatch"
			}
			// A machine so slow that the call was sent again has reason to doubt.
			if got != c.want && (c.want != "mismatch" || got != "doubt" || !slow) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestWithoutALeaderCallsEndWithTheirContext(t *testing.T) {
	s := newStage(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, appended := s.log.Append(ctx, "k", 0, nil, false)
	_, barrier := s.log.Barrier(ctx)
	_, health := s.log.Health(ctx)
	for _, err := range []error{appended, barrier, health, s.log.Read(ctx, "k", 0, 1, nil), s.log.Await(ctx, 1)} {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
}

func TestABarrierJoinsNoAppendThatBeganBeforeIt(t *testing.T) {
	s := newStage(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	rounds := map[string]uint64{}
	s.on(s.log.prefix+barrierToken, func(m *nats.Msg) {
		if len(rounds) == 0 {
			close(arrived)
			<-release
		}
		if rounds[m.Reply] == 0 {
			rounds[m.Reply] = uint64(len(rounds) + 1)
		}
		_ = m.Respond(ack(rounds[m.Reply]))
	})
	first := s.log.joinRound()
	<-arrived
	second := s.log.joinRound()
	close(release)
	<-second.done
	if second == first || second.ack.Seq == 1 {
		t.Error("a caller was given a barrier that had been sent before it came")
	}
}

func TestReadOutlastsBadReplicas(t *testing.T) {
	s := newStage(t)
	s.replicas([]uint64{1, 3, 4}, []uint64{frozen}, []uint64{1}, []uint64{3, 4}, []uint64{1, 2, 3, 4})
	same(t, shown(1, 2, 3), read(t, s.log, "k", 0, 3))
	stop := errors.New("stop")
	if err := s.log.Read(testContext(t), "k", 0, 3, func(Message) error { return stop }); !errors.Is(err, stop) {
		t.Errorf("got %v, want visit's error", err)
	}
}

func TestFollowOutlastsBadReplicas(t *testing.T) {
	for name, replicas := range map[string][][]uint64{
		"frozen and stale": {{frozen}, {}, {1}, {1, 2, 3}},
		"damaged":          {{1, 3}, {1, 3}, {1, 2, 3}},
		"lossy":            slices.Concat(slices.Repeat([][]uint64{{1, lostOnTheWay, 3}}, holeConfirmations), [][]uint64{{1, 2, 3}}),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.replicas(replicas...)
			if replicas[0][0] != frozen {
				// The one good answer must not be given up on.
				s.log.broker.fetchTime.Store(int64(maxFetchTimeout))
			}
			s.on(s.log.prefix+barrierToken, func(m *nats.Msg) { _ = m.Respond(ack(3)) })
			applied := follow(t, s.log, 0)
			must(t, s.log.Await(testContext(t), 3))
			same(t, shown(1, 2, 3), applied())
		})
	}
}

func TestFollowFillsTheFeedsGapsAndNeedsNoReplicaOtherwise(t *testing.T) {
	s := newStage(t)
	s.replicas([]uint64{frozen})
	applied := follow(t, s.log, 0)
	feed := s.log.feed + "x"
	eventually(t, "the feed is heard", func() bool {
		s.send(feed, 1, 0)
		return s.log.Position() == 1
	})
	s.send(feed, 3, 0)
	s.send(feed, 4, 0)
	must(t, s.conn.FlushTimeout(testTimeout))
	s.replicas([]uint64{1, 2})
	must(t, s.log.Await(testContext(t), 4))
	same(t, shown(1, 2, 3, 4), applied())
}

func TestThePositionWaitsForWhatReplacedAHole(t *testing.T) {
	s := newStage(t)
	s.replicas([]uint64{2, 3})
	s.on(s.log.prefix+barrierToken, func(m *nats.Msg) { _ = m.Respond(ack(4)) })
	var positions []uint64
	var following sync.WaitGroup
	failed := errors.New("failed")
	following.Go(func() {
		_ = s.log.Follow(testContext(t), 0, func(m Message) error {
			positions = append(positions, s.log.Position())
			s.send(s.log.feed+"x", m.Seq+1, 0)
			if m.Seq == 5 {
				return failed
			}
			return nil
		})
	})
	if err := s.log.Await(testContext(t), 5); !errors.Is(err, failed) {
		t.Errorf("awaiting what apply refused: %v", err)
	}
	following.Wait()
	if want := []uint64{0, 0, 0, 4}; !slices.Equal(positions, want) {
		t.Errorf("the positions before messages 2 to 5 were %v, want %v", positions, want)
	}
}

func TestALogThatWentBackIsRefused(t *testing.T) {
	s := newStage(t)
	s.on(s.log.prefix+"*", func(m *nats.Msg) { _ = m.Respond(ack(3)) })
	follow(t, s.log, 9)
	must(t, s.log.Await(testContext(t), 9))
	_, barrier := s.log.Barrier(testContext(t))
	_, appended := s.log.Append(testContext(t), "k", 0, nil, false)
	if !errors.Is(barrier, errRewound) || !errors.Is(appended, errRewound) {
		t.Errorf("got %v and %v", barrier, appended)
	}
}

package route

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/remote"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"

	"github.com/troupe/troupe/cluster/internal/trust"
	"github.com/troupe/troupe/cluster/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMessageOfAnUnknownTypeEndsOnlyItsConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := listener.Addr().String()
	must(t, listener.Close())
	identity, err := trust.FromSecret("long enough")
	must(t, err)
	core, logs := observer.New(zap.ErrorLevel)
	node, err := OpenRemoting(address, identity, zap.New(core))
	must(t, err)
	defer node.Close()
	received := make(chan *wire.Envelope, 1)
	must(t, node.Listen(func(e *wire.Envelope) { received <- e }))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := grpc.NewClient(address, dialOptions(identity)...)
	must(t, err)
	defer conn.Close()
	send := func(typeName string) remote.Remoting_ReceiveClient {
		stream, err := remote.NewRemotingClient(conn).Receive(ctx)
		must(t, err)
		batch := &remote.MessageBatch{TypeNames: []string{typeName}, Envelopes: []*remote.MessageEnvelope{{}}}
		batch.Targets = append(batch.Targets, node.system.NewLocalPID(inboxName))
		must(t, stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: batch}}))
		return stream
	}

	if _, err := send("troupe.cluster.OfAnotherRelease").Recv(); err == nil {
		t.Error("the connection goes on")
	}
	if logs.FilterMessageSnippet("run the same release").Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
	send("troupe.cluster.Envelope")
	select {
	case <-received:
	case <-ctx.Done():
		t.Error("an envelope has not arrived")
	}
}

package replica

import (
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/wire"
)

func TestDeltasArriveAsTheyWereSent(t *testing.T) {
	// A delta may end in the middle of a character.
	delta := session.Delta{
		PartRef: session.PartRef{Message: "msg_1", Kind: session.TextPart, Ordinal: 2, Field: "f"},
		Text:    "caf\xc3",
		Offset:  7,
	}
	for _, value := range []reflect.Value{reflect.ValueOf(delta), reflect.ValueOf(delta.PartRef)} {
		for i := range value.NumField() {
			if value.Field(i).IsZero() {
				t.Errorf("%s needs a value here, and a field in wire.proto", value.Type().Field(i).Name)
			}
		}
	}
	sent := []session.Event{{Session: id, Directory: "/caf\xe9", Seq: 3, Time: 9, Data: delta}}
	data, err := proto.Marshal(encodeDeltas(1, sent))
	if err != nil {
		t.Fatal(err)
	}
	var batch wire.Deltas
	if err := proto.Unmarshal(data, &batch); err != nil {
		t.Fatal(err)
	}
	if got := decodeDeltas(&batch); !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
}

package op

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
)

// kinds gives each request its name between nodes. A name never changes.
var kinds = []kind{
	requestKind[Create]("create"),
	requestKind[Prompt]("prompt"),
	requestKind[Check]("schedule.check"),
	requestKind[Interrupt]("interrupt"),
	requestKind[Answer]("answer"),
	requestKind[Read]("read"),
	requestKind[Wake]("wake"),
	requestKind[Delete]("delete"),
	requestKind[Expire]("expire"),
	requestKind[Revert]("revert.begin"),
	requestKind[Charge]("budget.charge"),
	requestKind[UseTree]("tree.use"),
	requestKind[Seed]("seed"),

	commandKind[lifecycle.Resume]("resume"),
	commandKind[lifecycle.Change]("change"),
	commandKind[lifecycle.Switch]("switch"),
	commandKind[lifecycle.Instruct]("instruct"),
	commandKind[lifecycle.View]("viewed"),
	commandKind[lifecycle.DropItem]("item.drop"),
	commandKind[lifecycle.ChangeDelivery]("item.delivery"),
	commandKind[lifecycle.CommitRevert]("revert.commit"),
	commandKind[lifecycle.SetBudget]("budget.set"),
	commandKind[lifecycle.StartMeter]("budget.meter"),
	commandKind[lifecycle.Register]("relay.register"),
	commandKind[lifecycle.Detach]("relay.detach"),
	commandKind[lifecycle.Adopt]("relay.title.adopt"),
	commandKind[lifecycle.SyncTitle]("relay.title.sync"),
}

// kind is one type of request, as the wire knows it.
type kind struct {
	name          string
	matches       func(Request) bool
	decodeRequest func([]byte) (Request, error)
	decodeReply   func([]byte) (Reply, error)
}

func requestKind[Q Returning[R], R Reply](name string) kind {
	return kind{
		name: name,
		matches: func(r Request) bool {
			_, ok := r.(Q)
			return ok
		},
		decodeRequest: func(body []byte) (Request, error) { return decode[Q](body) },
		decodeReply:   func(body []byte) (Reply, error) { return decode[R](body) },
	}
}

func commandKind[C lifecycle.Command](name string) kind {
	return kind{
		name: name,
		matches: func(r Request) bool {
			command, _ := r.(Command)
			_, ok := command.Command.(C)
			return ok
		},
		decodeRequest: func(body []byte) (Request, error) {
			cmd, err := decode[C](body)
			return Command{cmd}, err
		},
		decodeReply: func(body []byte) (Reply, error) { return decode[Done](body) },
	}
}

func decode[T any](body []byte) (T, error) {
	var value T
	err := json.Unmarshal(body, &value)
	return value, err
}

func kindOf(r Request) (kind, error) {
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.matches(r) })
	if i < 0 {
		return kind{}, fmt.Errorf("the request %#v has no wire name", r)
	}
	return kinds[i], nil
}

// Name returns a request's name between nodes.
func Name(r Request) (string, error) {
	k, err := kindOf(r)
	return k.name, err
}

// EncodeRequest returns the body that goes to another node with a request's [Name].
func EncodeRequest(r Request) ([]byte, error) {
	var body any = r
	if command, ok := r.(Command); ok {
		body = command.Command
	}
	text, err := codec.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return text, nil
}

// DecodeRequest undoes [Name] and [EncodeRequest].
func DecodeRequest(name string, body []byte) (Request, error) {
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })
	if i < 0 {
		return nil, fmt.Errorf("the session's owner does not know the request %.50q, and may be of an older release", name)
	}
	return kinds[i].decodeRequest(body)
}

// EncodeReply returns the body that goes back to the node which has asked.
func EncodeReply(r Reply) ([]byte, error) { return codec.Marshal(r) }

// DecodeReply undoes [EncodeReply] for the reply to r.
func DecodeReply(r Request, body []byte) (Reply, error) {
	k, err := kindOf(r)
	if err != nil {
		return nil, err
	}
	return k.decodeReply(body)
}

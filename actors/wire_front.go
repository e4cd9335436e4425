package actors

import (
	"context"
	"iter"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/session"
)

const (
	maxTitleBytes = op.MaxTitleBytes
	maxModelBytes = op.MaxModelBytes
	defaultPage   = read.DefaultPage
	maxPage       = read.MaxPage
)

var (
	checkID       = op.CheckID
	checkSize     = op.CheckSize
	checkChange   = op.CheckChange
	checkMetadata = op.CheckMetadata
	checkDelivery = op.CheckDelivery
	isObject      = op.IsObject
	noEntry       = op.NoEntry
)

func (h *Host) reader() *read.Reader { return h.read }

func (h *Host) streaming() streams { return streams{h} }

func (h *Host) checkModel(ref session.ModelRef) error { return op.CheckModel(h.config, ref) }

func (h *Host) view(ctx context.Context, id string) (op.View, error) { return h.reader().View(ctx, id) }

func (h *Host) messageSeq(id, message string) (uint64, error) {
	return h.reader().MessageSeq(id, message)
}

func (h *Host) item(state *lifecycle.State, a *session.Admitted, at session.Millis) (session.Item, error) {
	return h.store.Item(state, a, at)
}

func (h *Host) finishedMessages(ctx context.Context, state *lifecycle.State, end uint64) iter.Seq2[session.Message, error] {
	return h.store.FinishedMessages(ctx, state, end)
}

func (h *Host) loadEvent(e session.Event) (session.Event, error) { return h.store.LoadEvent(e) }

func (h *Host) loadEvents(e []session.Event) ([]session.Event, error) { return h.store.LoadEvents(e) }

func (h *Host) promptSubagent(ctx context.Context, id string, p Prompt, root string) error {
	if err := h.Ready(); err != nil {
		return err
	}
	request, err := op.NewPrompt(p, h.config.Limits.RequestBytes)
	if err != nil {
		return err
	}
	request.Root = root
	_, err = op.Ask(ctx, h.sessions, id, request)
	return err
}

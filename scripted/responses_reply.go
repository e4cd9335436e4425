package scripted

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// An item is an output item of an OpenAI response.
type item struct {
	id string
	// added and done are the item's JSON at its start and at its end.
	added, done string
	// event is the prefix of the item's ".delta" and ".done" events.
	event string
	// position is the JSON member that says where in the item the deltas go.
	position string
	deltas   []string
	// doneKey is the member of the ".done" event that holds all the deltas, joined.
	doneKey string
	// partEvent is the prefix of the events around a content part, if the item has
	// one, and part is the format of that part's JSON.
	partEvent, part string
}

func itemsOf(req *Request, reply Reply) []item {
	var items []item
	if reply.Redacted {
		items = append(items, reasoningItem(req, nil))
	}
	if len(reply.Reasoning) > 0 {
		items = append(items, reasoningItem(req, reply.Reasoning))
	}
	if len(reply.Text) > 0 {
		const form = `{"id":%q,"type":"message","role":"assistant","status":%q,"content":[%s]}`
		it := item{
			id:        newID("msg_"),
			event:     "response.output_text",
			position:  `,"content_index":0`,
			deltas:    reply.Text,
			doneKey:   "text",
			partEvent: "response.content_part",
			part:      `{"type":"output_text","annotations":[],"text":%s}`,
		}
		it.added = fmt.Sprintf(form, it.id, "in_progress", "")
		it.done = fmt.Sprintf(form, it.id, "completed", fmt.Sprintf(it.part, it.text()))
		items = append(items, it)
	}
	for _, c := range reply.Calls {
		const form = `{"id":%q,"type":"function_call","status":%q,"call_id":%s,"name":%s,"arguments":%s}`
		it := item{
			id:      newID("fc_"),
			event:   "response.function_call_arguments",
			deltas:  []string{c.Arguments},
			doneKey: "arguments",
		}
		id := quote(cmp.Or(c.ID, newID("call_")))
		it.added = fmt.Sprintf(form, it.id, "in_progress", id, quote(c.Tool), `""`)
		it.done = fmt.Sprintf(form, it.id, "completed", id, quote(c.Tool), it.text())
		items = append(items, it)
	}
	return items
}

func reasoningItem(req *Request, deltas []string) item {
	it := item{
		id:        newID("rs_"),
		event:     "response.reasoning_summary_text",
		position:  `,"summary_index":0`,
		deltas:    deltas,
		doneKey:   "text",
		partEvent: "response.reasoning_summary_part",
		part:      `{"type":"summary_text","text":%s}`,
	}
	var summary string
	if len(deltas) > 0 {
		summary = fmt.Sprintf(it.part, it.text())
	}
	it.added = fmt.Sprintf(`{"id":%q,"type":"reasoning","summary":[]}`, it.id)
	it.done = fmt.Sprintf(`{"id":%q,"type":"reasoning","summary":[%s],"encrypted_content":%q}`,
		it.id, summary, sign(req.Model, strings.Join(deltas, "")))
	return it
}

func (it item) text() string { return quote(strings.Join(it.deltas, "")) }

func (it item) stream(t *typedEvents, index int) {
	at := fmt.Sprintf(`,"item_id":%q,"output_index":%d%s`, it.id, index, it.position)
	if it.partEvent != "" {
		t.send(it.partEvent+".added", `%s,"part":`+it.part, at, `""`)
	}
	for _, delta := range it.deltas {
		t.pause()
		t.send(it.event+".delta", `%s,"delta":%s`, at, quote(delta))
	}
	t.send(it.event+".done", `%s,%q:%s`, at, it.doneKey, it.text())
	if it.partEvent != "" {
		t.send(it.partEvent+".done", `%s,"part":`+it.part, at, it.text())
	}
}

func streamResponse(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	t := newTypedEvents(ctx, w, reply)
	t.numbered = true
	id := newID("resp_")
	items := itemsOf(req, reply)
	t.send("response.created", `,"response":%s,"status":"in_progress","incomplete_details":null,"output":[]}`,
		responseHead(id, req))
	for i, it := range items {
		t.send("response.output_item.added", `,"output_index":%d,"item":%s`, i, it.added)
		if len(it.deltas) > 0 {
			it.stream(t, i)
		}
		t.send("response.output_item.done", `,"output_index":%d,"item":%s`, i, it.done)
	}
	t.hold(reply)
	if t.shouldFinish(reply) {
		t.send("response."+reply.status(), `,"response":%s`, response(id, req, reply, items))
	}
}

func completeResponse(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	sendWhole(ctx, w, reply, response(newID("resp_"), req, reply, itemsOf(req, reply)))
}

func (r Reply) status() string {
	if r.OutputLimit {
		return "incomplete"
	}
	return "completed"
}

func responseHead(id string, req *Request) string {
	return fmt.Sprintf(`{"id":%q,"object":"response","created_at":%d,"model":%s,"error":null`,
		id, time.Now().Unix(), quote(req.Model))
}

func response(id string, req *Request, reply Reply, items []item) string {
	output := make([]string, len(items))
	for i, it := range items {
		output[i] = it.done
	}
	in, out := tokens(req, reply)
	details := "null"
	if reply.OutputLimit {
		details = `{"reason":"max_output_tokens"}`
	}
	return fmt.Sprintf(`%s,"status":%q,"incomplete_details":%s,"output":[%s],`+
		`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":0},`+
		`"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":%d},"total_tokens":%d}}`,
		responseHead(id, req), reply.status(), details, strings.Join(output, ","), in, out, len(reply.Reasoning), in+out)
}

package history

import (
	"io"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// The most that a compaction carries over of a turn's prompts.
const (
	maxCarriedPrompts = 256
	maxCarriedBytes   = 512 << 10
)

const (
	noRoomReason  = "it does not fit in the context"
	shortenedNote = "\n\n[The middle of this message was left out, because " + noRoomReason + ".]"
)

// start is how a context begins: with the latest compaction, if there is one.
type start struct {
	summary string
	carry   session.Carry
	// prompts are those that the compaction has carried over, as they are stored.
	prompts []session.Message
	// from is where the other messages begin.
	from uint64
}

func (r Reader) start() (start, error) {
	compaction, from, err := r.Source.ContextStart(r.State)
	if err != nil {
		return start{}, err
	}
	s := start{summary: compaction.Text, carry: session.CarryOf(compaction.Metadata), from: from}
	s.prompts, err = r.promptsBefore(from, s.carry.Prompts)
	return s, err
}

// opening returns what a model sees of a start: the summary and the carried prompts.
func (r Reader) opening(s start) ([]session.Message, error) {
	if s.summary == "" {
		return nil, nil
	}
	prompts, _, err := r.fit(s.prompts, s.carry)
	return slices.Insert(prompts, 0, summaryNote(s.summary, len(prompts) > 0)), err
}

func (r Reader) promptsBefore(seq uint64, count int) ([]session.Message, error) {
	if count <= 0 {
		return nil, nil
	}
	page := store.Page{Before: seq, Newest: true, Limit: min(count, maxCarriedPrompts), Kind: session.UserMessage}
	return r.Source.Messages(r.State, page)
}

// Shortens reports whether the open compaction would lose a part of the prompts that it
// carries over, if it kept these entries.
func (r Reader) Shortens(carry session.Carry, kept Entries) (bool, error) {
	before := r.State.Step().Seq
	if len(kept) > 0 {
		before = kept[0].seq
	}
	prompts, err := r.promptsBefore(before, carry.Prompts)
	if err != nil {
		return false, err
	}
	_, shortened, err := r.fit(prompts, carry)
	return shortened || carry.Prompts > maxCarriedPrompts, err
}

// fit returns prompts as a model is to see them, within carry's bound. The texts come first,
// and only the longest are cut. The files share the rest.
func (r Reader) fit(prompts []session.Message, carry session.Carry) (fitted []session.Message, shortened bool, err error) {
	sizes := make([]int, len(prompts))
	for i, m := range prompts {
		m.Input, err = r.withEndOfText(m.Input)
		if err != nil {
			return nil, false, err
		}
		m, _ = forModel(m)
		m = r.leaveOut(m)
		fitted = append(fitted, m)
		sizes[i] = len(m.Input.Text)
	}
	room := min(max(carry.Bytes, 0), maxCarriedBytes) // An import may hold any number.
	share := fairShare(sizes, room)
	for i := range fitted {
		in := &fitted[i].Input
		room -= min(len(in.Text), share)
		if len(in.Text) > share {
			in.Text = Clip(in.Text, share) + shortenedNote
			shortened = true
		}
	}
	dropped := fitFiles(fitted, room, carry.TextOnly)
	return fitted, shortened || dropped, nil
}

// fitFiles puts notes in place of the prompts' files for which room is too small, and reports
// whether there were any. The newest prompt is served first.
func fitFiles(prompts []session.Message, room int, textOnly bool) (dropped bool) {
	for i := range slices.Backward(prompts) {
		in := &prompts[i].Input
		var kept []session.File
		for _, f := range in.Files {
			if weightOf(f) > room || (textOnly && isMedia(f)) {
				in.Text += "\n\n" + leftOutNote(f, noRoomReason)
				dropped = true
				continue
			}
			room -= weightOf(f)
			kept = append(kept, f)
		}
		in.Files = kept
	}
	return dropped
}

// withEndOfText replaces the blob of a very long text by its end. The rest would be cut anyway.
func (r Reader) withEndOfText(in session.Input) (session.Input, error) {
	if in.MoreText == nil {
		return in, nil
	}
	blob := r.Source.OpenBlob(*in.MoreText)
	if _, err := io.CopyN(io.Discard, blob, max(0, in.MoreText.Size-maxCarriedBytes)); err != nil {
		return in, err
	}
	end, err := io.ReadAll(blob)
	in.Text += string(end)
	in.MoreText = nil
	return in, err
}

// fairShare returns the largest size that each item may keep if all are to fit in room.
func fairShare(sizes []int, room int) int {
	rest := room
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := rest / (len(sizes) - i); size > share {
			return share
		}
		rest -= size
	}
	return room
}

package store

import (
	"context"
	"iter"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// ReadAheadBytes is about how much of a whole transcript is read at a time.
const ReadAheadBytes = 256 << 10

// FinishedMessages yields the finished messages that begin before the event end, as they
// stand in state. It reads in batches, so a slow caller keeps no read of the journal open.
func (s *Store) FinishedMessages(ctx context.Context, state *lifecycle.State, end uint64) iter.Seq2[session.Message, error] {
	return func(yield func(session.Message, error) bool) {
		for from := uint64(0); from < end; {
			var batch []session.Message
			size := 0
			err := s.Transcript(state, from, func(m session.Message) bool {
				if m.Seq < end && !m.Open() {
					batch = append(batch, m)
					size += lifecycle.MessageBytes(m)
				}
				return m.Seq < end && size < ReadAheadBytes
			})
			if err == nil {
				err = ctx.Err()
			}
			if err != nil {
				yield(session.Message{}, err)
				return
			}
			for _, m := range batch {
				from = m.Seq + 1
				if !yield(m, nil) {
					return
				}
			}
			if size < ReadAheadBytes {
				return
			}
		}
	}
}

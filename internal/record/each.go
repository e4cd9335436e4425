package record

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
)

// eachPage is how many records [Table.UpdateEach] holds at once.
const eachPage = 4096

// UpdateEach has change edit every record, and stores those that it says it has changed. As in
// [Table.Update], it may be called more than once for a record.
func (t *Table[T]) UpdateEach(ctx context.Context, change func(id string, value *T) (changed bool)) error {
	for q := (Query{Limit: eachPage}); ; {
		page, err := t.List(q)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, r := range page {
			q.After = r.ID
			if !change(r.ID, &r.Value) {
				continue
			}
			_, err := t.Update(ctx, r.ID, func(value *T) error {
				if !change(r.ID, value) {
					return ErrUnchanged
				}
				return nil
			})
			if err != nil && !errors.Is(err, session.ErrNotFound) {
				return err
			}
		}
	}
}

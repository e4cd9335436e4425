package snapshot

import (
	"context"
	"errors"
	"fmt"
)

// A shape says whether an object names others.
type shape byte

const (
	none shape = iota // There is no object.
	leaf
	tree
	chunkList
)

// An object is a key with the shape in which it is read. The key alone does not say
// what lies beneath it, since a file may have the very bytes of a tree.
type object struct {
	shape shape
	key   key
}

func (s state) object() object {
	switch {
	case s.kind == directory:
		return object{tree, s.key}
	case s.kind != regular && s.kind != link:
		return object{}
	case s.chunked:
		return object{chunkList, s.key}
	}
	return object{leaf, s.key}
}

// children returns the objects that o names.
func (r *reader) children(o object) (children []object, err error) {
	switch o.shape {
	case tree:
		entries, err := r.entries(state{kind: directory, key: o.key})
		for _, e := range entries {
			children = append(children, e.object())
		}
		return children, err
	case chunkList:
		chunks, err := r.chunks(o.key)
		for _, c := range chunks {
			children = append(children, object{leaf, c.key})
		}
		return children, err
	}
	return nil, nil
}

// reach adds o and all beneath it to seen, and calls visit, unless that is nil, for each that is new.
// If an object's children cannot be read, visit gets the error and decides whether to go on.
func (r *reader) reach(ctx context.Context, o object, seen map[object]bool, visit func(key, error) error) error {
	if o.shape == none || seen[o] {
		return nil
	}
	seen[o] = true
	children, err := r.children(o)
	if visit != nil {
		err = visit(o.key, err)
	}
	if err != nil || len(children) == 0 {
		return err
	}
	for _, child := range children {
		if err := r.reach(ctx, child, seen, visit); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// check gives [ErrNotFound] unless the store has every object of a snapshot. It passes over those in seen.
func (r *reader) check(ctx context.Context, top key, seen map[object]bool) error {
	return r.reach(ctx, object{tree, top}, seen, func(k key, err error) error {
		if err == nil && !r.has(k) {
			return fmt.Errorf("%w: %s lacks object %s", ErrNotFound, top, k)
		}
		return err
	})
}

// Has reports whether this node has all of a snapshot of root.
func (s *Store) Has(ctx context.Context, root, id string) (bool, error) {
	err := s.use(root, func(_ *workspace, r *reader) error {
		top, err := r.root(id)
		if err != nil {
			return err
		}
		return r.check(ctx, top.key, map[object]bool{})
	})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

package snapshot

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

var errBadExport = errors.New("it is not an export of snapshots")

// Import stores the snapshots of one export, or of several that follow each other in in, and
// returns their ids. It stores all or none, and only if each is then complete. It gives
// [ErrNotFound] if the store lacks what an export adds to. It does not touch root.
func (s *Store) Import(ctx context.Context, root string, in io.Reader) (ids []string, err error) {
	z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(exportWindow))
	if err != nil {
		return nil, err
	}
	defer z.Close()
	err = s.useAlone(ctx, root, func(w *workspace, r *reader) error {
		r.uncommitted = true
		m := &importer{reader: r, ctx: ctx, in: bufio.NewReader(z), checked: map[object]bool{}}
		if err := m.run(); err != nil {
			r.pack.abandon()
			return err
		}
		for _, top := range m.snapshots {
			s.noteRecent(w, top)
			ids = append(ids, top.String())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("import snapshots of %s: %w", root, err)
	}
	return ids, nil
}

// An importer is one call of Import.
type importer struct {
	*reader
	ctx       context.Context
	in        *bufio.Reader
	checked   map[object]bool
	snapshots []key

	lastIndex state // the git index that gitTrees come from
	gitTrees  []byte
}

func (m *importer) run() error {
	for {
		tag, err := m.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return m.pack.commit()
		}
		if err != nil {
			return err
		}
		if err := context.Cause(m.ctx); err != nil {
			return err
		}
		if err := m.record(tag); err != nil {
			return err
		}
	}
}

func (m *importer) record(tag byte) error {
	head, err := m.head(tag)
	if err != nil {
		return err
	}
	size, err := binary.ReadUvarint(m.in)
	if err != nil {
		return err
	}
	body, err := m.read(size)
	if err != nil {
		return err
	}
	switch tag {
	case tagBegin:
		return m.begin(head[0], key(head[1:]))
	case tagSnapshot:
		m.snapshots = append(m.snapshots, key(head))
		return m.check(m.ctx, key(head), m.checked)
	case tagDelta, tagGitTree:
		source, err := m.source(tag, head)
		if err != nil {
			return err
		}
		if body, err = applyDelta(source, body); err != nil {
			return err
		}
	}
	_, err = m.put(body)
	return err
}

// head reads what lies between a record's tag and its length.
func (m *importer) head(tag byte) ([]byte, error) {
	const keySize = uint64(len(key{}))
	switch tag {
	case tagBegin:
		return m.read(1 + keySize)
	case tagObject:
		return nil, nil
	case tagGitTree:
		return m.read(stateSize)
	case tagSnapshot:
		return m.read(keySize)
	case tagDelta:
		sources, err := m.in.ReadByte()
		if err != nil || sources > maxSources {
			return nil, errors.Join(errBadExport, err)
		}
		return m.read(uint64(sources) * keySize)
	}
	return nil, errBadExport
}

func (m *importer) read(size uint64) ([]byte, error) {
	if size > maxObject {
		return nil, errBadExport
	}
	data := make([]byte, size)
	_, err := io.ReadFull(m.in, data)
	return data, err
}

func (m *importer) begin(version byte, from key) error {
	if version != exportVersion {
		return fmt.Errorf("the export has version %d, and this release reads only %d", version, exportVersion)
	}
	if from != (key{}) && !m.has(from) {
		return fmt.Errorf("%w: the export adds to %s", ErrNotFound, from)
	}
	return nil
}

// source returns what a delta copies from.
func (m *importer) source(tag byte, head []byte) (source []byte, err error) {
	if tag == tagGitTree {
		if s := parseState(head); s != m.lastIndex {
			x, err := m.index(s)
			if err != nil {
				return nil, err
			}
			m.lastIndex = s
			m.gitTrees = x.trees()
		}
		return m.gitTrees, nil
	}
	for ; len(head) > 0; head = head[len(key{}):] {
		part, err := m.get(key(head))
		if err != nil {
			return nil, err
		}
		source = append(source, part...)
	}
	return source, nil
}

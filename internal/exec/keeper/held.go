package keeper

import (
	"slices"
	"sync/atomic"
)

const (
	blockSize = 32 << 10
	// maxHeldBlocks bounds what is held of one command's output.
	maxHeldBlocks = (16 << 20) / blockSize
	// maxSharedBlocks bounds what all commands together hold beyond their own ends.
	maxSharedBlocks = (64 << 20) / blockSize
)

// held is a command's output for the next host: all of it, or else its start and its end.
type held struct {
	blocks [][]byte // all are full but the last
	// gap is the index of the first block after the skipped bytes, or 0 if none were skipped.
	gap     int
	skipped int64
	// own is how many blocks the command may have without taking from shared.
	own    int
	shared *atomic.Int64
}

// newHeld returns a buffer that keeps at least keep bytes at each end. shared counts the
// blocks that all buffers hold beyond that.
func newHeld(keep int, shared *atomic.Int64) *held {
	const spare = 2 // for the rounding, and for a last block that is nearly empty
	return &held{own: min(2*(max(keep, 0)/blockSize+spare), maxHeldBlocks), shared: shared}
}

func (h *held) add(p []byte) {
	for len(p) > 0 {
		if len(h.blocks) == 0 || len(h.blocks[len(h.blocks)-1]) == blockSize {
			h.addBlock()
		}
		last := &h.blocks[len(h.blocks)-1]
		n := min(len(p), blockSize-len(*last))
		*last = append(*last, p[:n]...)
		p = p[n:]
	}
}

// addBlock appends an empty block. If there is no room, it reuses the one in the middle.
func (h *held) addBlock() {
	if h.takeRoom() {
		h.blocks = append(h.blocks, nil)
		return
	}
	if h.gap == 0 {
		h.gap = len(h.blocks) / 2
	}
	reused := h.blocks[h.gap][:0]
	h.blocks = append(slices.Delete(h.blocks, h.gap, h.gap+1), reused)
	h.skipped += blockSize
}

func (h *held) takeRoom() bool {
	switch {
	case len(h.blocks) < h.own:
		return true
	case len(h.blocks) == maxHeldBlocks:
		return false
	}
	inUse := h.shared.Add(1)
	if inUse > maxSharedBlocks {
		h.shared.Add(-1)
		return false
	}
	return true
}

// ends returns a view that has only the command's own blocks.
func (h *held) ends() *held {
	extra := len(h.blocks) - h.own
	if extra <= 0 {
		return h
	}
	half := h.own / 2
	return &held{
		blocks:  slices.Concat(h.blocks[:half], h.blocks[half+extra:]),
		gap:     half,
		skipped: h.skipped + int64(extra)*blockSize,
	}
}

func (h *held) replay(send func(kind byte, payload []byte)) {
	for i, block := range h.blocks {
		if i == h.gap && h.skipped > 0 {
			send(skipFrame, mustJSON(h.skipped))
		}
		send(outputFrame, block)
	}
}

// free gives the room back. The buffer must not be used again.
func (h *held) free() { h.shared.Add(-int64(max(0, len(h.blocks)-h.own))) }

package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"

	"golang.org/x/sync/semaphore"
)

const (
	// maxMemory bounds the decoded images of the whole process, and so each of them.
	maxMemory = 384 << 20
	// maxDecoding bounds how many images are worked on at once.
	maxDecoding = 4
	// maxSide bounds the buffers that decoders keep for a row.
	maxSide = 100_000
)

var (
	memory = semaphore.NewWeighted(maxMemory)

	// errUnsupported marks an image that is sound as far as is known.
	errUnsupported = errors.New("the image cannot be converted")
)

// source is an image of which only the header has been read.
type source struct {
	image.Config
	kind string
	data []byte
	// err is why the header cannot be read.
	err error
}

func inspect(kind string, data []byte) source {
	config, err := formats[kind].config(bytes.NewReader(data))
	return source{Config: config, kind: kind, data: data, err: err}
}

// memory returns about how many bytes decoding takes.
func (s source) memory() int64 {
	perPixel := int64(4)
	switch {
	case s.ColorModel == color.RGBA64Model || s.ColorModel == color.NRGBA64Model:
		perPixel = 8
	case s.kind == jpegType && mayBeProgressive(s.data):
		perPixel = 15 // The decoder holds every coefficient until the last scan.
	}
	return perPixel * int64(s.Width) * int64(s.Height)
}

// mayBeProgressive follows a JPEG's segments to its frame. A search for the marker would also
// find it in a camera's metadata.
func mayBeProgressive(data []byte) bool {
	const baseline, extended, progressive = 0xc0, 0xc1, 0xc2
	const firstRestart, lastStandalone = 0xd0, 0xd9
	for i := len("\xff\xd8"); i+4 <= len(data) && data[i] == 0xff; i += 2 + int(binary.BigEndian.Uint16(data[i+2:])) {
		switch marker := data[i+1]; {
		case marker == baseline, marker == extended:
			return false
		case marker <= progressive, marker == 0xff, marker >= firstRestart && marker <= lastStandalone:
			return true // It is progressive, or the marker has no length to go on by.
		}
	}
	return true
}

// reserveMemory waits until there is room to decode s. It fails if there never will be.
func (s source) reserveMemory(ctx context.Context) (release func(), err error) {
	if s.Width > maxSide || s.Height > maxSide || s.memory() > maxMemory {
		return nil, fmt.Errorf("the image has %d × %d pixels, too many to resize; scale it down or crop it", s.Width, s.Height)
	}
	size := max(s.memory(), maxMemory/maxDecoding)
	if err := memory.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return func() { memory.Release(size) }, nil
}

// decode returns the pixels. Of an animated GIF, they are those of the first frame.
func (s source) decode() (image.Image, error) {
	if s.err != nil {
		return nil, s.explain(s.err)
	}
	if s.Width < 1 || s.Height < 1 {
		return nil, s.explain(errors.New("no pixels"))
	}
	if s.isAnimatedWebP() {
		return nil, fmt.Errorf("%w: it is an animated WebP", errUnsupported)
	}
	pixels, err := formats[s.kind].decode(bytes.NewReader(s.data))
	if err != nil {
		return nil, s.explain(err)
	}
	if pixels.Bounds().Empty() {
		return nil, s.explain(errors.New("no pixels"))
	}
	return pixels, nil
}

func (s source) isAnimatedWebP() bool {
	const chunk, flags, animated = 12, 20, 1 << 1
	return s.kind == webpType && bytes.HasPrefix(s.data[chunk:], []byte("VP8X")) && s.data[flags]&animated != 0
}

func (s source) explain(err error) error {
	if _, unsupported := errors.AsType[jpeg.UnsupportedError](err); unsupported {
		return fmt.Errorf("%w: %w", errUnsupported, err)
	}
	return fmt.Errorf("it is a damaged or unusual %s (%w)", s.kind, err)
}

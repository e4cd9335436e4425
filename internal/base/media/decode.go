package media

import (
	"bytes"
	"context"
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
}

func inspect(kind string, data []byte) (source, error) {
	config, err := formats[kind].config(bytes.NewReader(data))
	s := source{Config: config, kind: kind, data: data}
	switch {
	case err != nil:
		return s, s.explain(err)
	case s.Width < 1 || s.Height < 1:
		return s, s.explain(errors.New("no pixels"))
	case s.Width > maxSide || s.Height > maxSide || s.memory() > maxMemory:
		return s, fmt.Errorf("the image has %d × %d pixels, too many to resize; scale it down or crop it", s.Width, s.Height)
	}
	return s, nil
}

// memory returns about how many bytes decoding takes.
func (s source) memory() int64 {
	const progressiveFrame = "\xff\xc2"
	perPixel := int64(4)
	switch {
	case s.ColorModel == color.RGBA64Model || s.ColorModel == color.NRGBA64Model:
		perPixel = 8
	case s.kind == jpegType && bytes.Contains(s.data, []byte(progressiveFrame)):
		perPixel = 15 // The decoder holds every coefficient until the last scan.
	}
	return perPixel * int64(s.Width) * int64(s.Height)
}

// reserveMemory waits until there is room to decode s.
func (s source) reserveMemory(ctx context.Context) (release func(), err error) {
	size := max(s.memory(), maxMemory/maxDecoding)
	if err := memory.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return func() { memory.Release(size) }, nil
}

// decode returns the pixels. Of an animated GIF, they are those of the first frame.
func (s source) decode() (image.Image, error) {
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

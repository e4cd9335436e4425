package media

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/jpeg"
	"image/png"
	"math"

	"golang.org/x/image/draw"
)

const (
	jpegQuality = 85
	// maxOpaquePNG is the size above which an opaque image is taken for a photo. Every
	// later request carries the image again, so it then becomes a far smaller JPEG.
	maxOpaquePNG = 1 << 20
	// bandRows is how many rows are scaled between two looks at the context.
	bandRows = 64
)

// shrink encodes p at the largest size that is within the limits. A photo always becomes a JPEG.
func shrink(ctx context.Context, p picture, photo bool, limits Limits) (File, error) {
	from := p.size()
	factor := min(1, float64(limits.Width)/float64(from.X), float64(limits.Height)/float64(from.Y))
	side := func(length int) int { return max(1, int(math.Round(float64(length)*factor))) }
	for {
		to := image.Pt(side(from.X), side(from.Y))
		scaled, err := scale(ctx, p, to)
		if err != nil {
			return File{}, err
		}
		kind, data, err := encode(scaled, photo, limits)
		if err != nil || limits.takesBytes(len(data)) {
			return File{Type: kind, Data: data, From: from, To: to}, err
		}
		if to == image.Pt(1, 1) {
			return File{}, errors.New("no image fits in media.image.max_base64_bytes")
		}
		// Go on from the scaled image, which is far less work than the original.
		p = upright(scaled, 1)
		factor *= 0.75
	}
}

// scale uses Transform, because Scale holds 32 bytes for each pixel of a half-scaled image.
func scale(ctx context.Context, p picture, size image.Point) (*image.RGBA, error) {
	scaled := image.NewRGBA(image.Rectangle{Max: size})
	for y := 0; y < size.Y && ctx.Err() == nil; y += bandRows {
		band := scaled.SubImage(image.Rect(0, y, size.X, y+bandRows)).(*image.RGBA)
		draw.BiLinear.Transform(band, p.onto(size), p.Image, p.Bounds(), draw.Src, nil)
	}
	return scaled, ctx.Err()
}

// encode prefers PNG, which keeps text sharp and keeps transparency.
func encode(pixels *image.RGBA, photo bool, limits Limits) (kind string, data []byte, err error) {
	var out bytes.Buffer
	if !photo {
		err := png.Encode(&out, pixels)
		worthIt := out.Len() <= maxOpaquePNG || !pixels.Opaque()
		if err != nil || (worthIt && limits.takesBytes(out.Len())) {
			return pngType, out.Bytes(), err
		}
		out = bytes.Buffer{}
	}
	err = jpeg.Encode(&out, onWhite(pixels), &jpeg.Options{Quality: jpegQuality})
	return jpegType, out.Bytes(), err
}

// onWhite keeps what is transparent from turning black, and dark text on it from vanishing.
func onWhite(pixels *image.RGBA) *image.RGBA {
	if pixels.Opaque() {
		return pixels
	}
	flat := image.NewRGBA(pixels.Rect)
	draw.Draw(flat, flat.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, pixels, image.Point{}, draw.Over)
	return flat
}

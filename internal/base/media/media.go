// Package media recognises images and PDFs by their content, and fits images to what
// providers take.
//
// It guarantees that an image which [Fit] returns is a PNG, JPEG or WebP that is not known to
// be over a limit, that one which was so already comes back byte for byte, and that the memory
// of all the images that are being decoded is bounded, whatever size they declare.
package media

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"
	"regexp"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// PDF is the type of a PDF.
const PDF = "application/pdf"

const (
	pngType  = "image/png"
	jpegType = "image/jpeg"
	webpType = "image/webp"
	gifType  = "image/gif"
	bmpType  = "image/bmp"
	tiffType = "image/tiff"
)

const (
	// HeadBytes is how much of a file [Type] needs.
	HeadBytes = 4096
	// MaxBytes is the largest image or PDF that a tool may hand over.
	MaxBytes = 32 << 20
)

// ErrUnknown is the error of [Fit] for content that has no [Type].
var ErrUnknown = errors.New("it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image, or a PDF")

// Limits bound an image.
type Limits struct {
	Width, Height int
	// Base64Bytes bounds the image as it is sent.
	Base64Bytes int
	// NoResize refuses an image that is over a limit.
	NoResize bool
}

// DefaultLimits are the strictest of the major providers: Anthropic's, in a request with many images.
var DefaultLimits = Limits{Width: 2000, Height: 2000, Base64Bytes: 5 << 20}

// Lower returns the stricter of each limit.
func (l Limits) Lower(other Limits) Limits {
	return Limits{
		Width:       min(l.Width, other.Width),
		Height:      min(l.Height, other.Height),
		Base64Bytes: min(l.Base64Bytes, other.Base64Bytes),
		NoResize:    l.NoResize || other.NoResize,
	}
}

func (l Limits) takesBytes(n int) bool { return base64.StdEncoding.EncodedLen(n) <= l.Base64Bytes }

// A format is a kind of image that can be read.
type format struct {
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	// sendable says that providers take the format. Gemini takes no GIF, and OpenAI no animated one.
	sendable bool
}

var formats = map[string]format{
	pngType:  {png.DecodeConfig, png.Decode, true},
	jpegType: {jpeg.DecodeConfig, jpeg.Decode, true},
	webpType: {webp.DecodeConfig, webp.Decode, true},
	gifType:  {gif.DecodeConfig, gif.Decode, false},
	bmpType:  {bmp.DecodeConfig, bmp.Decode, false},
	tiffType: {tiff.DecodeConfig, tiff.Decode, false},
}

// Type returns the media type of the image or PDF that begins with head, or "" for anything else.
func Type(head []byte) string {
	if tiffOrder(head) != nil {
		return tiffType
	}
	head = head[:min(len(head), HeadBytes)]
	kind := http.DetectContentType(head)
	if _, isImage := formats[kind]; (isImage || kind == PDF) && !isLookalike(kind, head) {
		return kind
	}
	return ""
}

// pdfHeader is all that a PDF must begin with. The rest may be text for any length.
var pdfHeader = regexp.MustCompile(`^%PDF-\d\.\d`)

// isLookalike reports whether head only begins with the letters that mark kind, as a text may.
func isLookalike(kind string, head []byte) bool {
	isText := !slices.ContainsFunc(head, func(b byte) bool { return b < '\t' })
	switch kind {
	case bmpType:
		return len(head) < 10 || string(head[6:10]) != "\x00\x00\x00\x00"
	case gifType, webpType:
		return isText
	case PDF:
		return isText && !pdfHeader.Match(head)
	}
	return false
}

// File is an image or a PDF that can be sent.
type File struct {
	Type string
	Data []byte
	// From and To are the sizes of an image that was scaled down. Otherwise they are equal.
	From, To image.Point
}

// Fit returns data as providers take it. A PDF stays as it is. An error is ctx's, or
// completes a sentence such as "The file cannot be used: …".
func Fit(ctx context.Context, data []byte, limits Limits) (File, error) {
	kind := Type(data)
	switch kind {
	case "":
		return File{}, ErrUnknown
	case PDF:
		return File{Type: kind, Data: data}, nil
	}
	s := inspect(kind, data)
	fits := s.Width <= limits.Width && s.Height <= limits.Height && limits.takesBytes(len(data))
	if fits && formats[kind].sendable {
		return File{Type: kind, Data: data}, nil
	}
	if !fits && limits.NoResize {
		return File{}, fmt.Errorf("the image has %d × %d pixels and %d bytes, which is over a limit in media.image, "+
			"and auto_resize is off", s.Width, s.Height, len(data))
	}
	release, err := s.reserveMemory(ctx)
	if err != nil {
		return File{}, err
	}
	defer release()
	pixels, err := s.decode()
	if err != nil {
		return File{}, err
	}
	return shrink(ctx, upright(pixels, orientation(kind, data)), kind == jpegType, limits)
}

// Verify returns an error like those of [Fit] if f is a damaged image. Fit decodes only
// the images that it changes.
func (f File) Verify(ctx context.Context) error {
	if f.Type == PDF || f.From != f.To {
		return nil
	}
	s := inspect(f.Type, f.Data)
	release, err := s.reserveMemory(ctx)
	if err != nil {
		return err
	}
	defer release()
	if _, err := s.decode(); !errors.Is(err, errUnsupported) {
		return err
	}
	return nil
}

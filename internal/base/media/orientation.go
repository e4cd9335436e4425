package media

import (
	"bytes"
	"encoding/binary"
	"image"

	"golang.org/x/image/math/f64"
)

// picture is an image with the way in which it is to be shown.
type picture struct {
	image.Image
	turn turn
}

// A turn maps the unit square onto itself.
type turn = f64.Aff3

// turns holds the turn for each EXIF orientation.
var turns = [...]turn{
	1: {1, 0, 0, 0, 1, 0},   // as stored
	2: {-1, 0, 1, 0, 1, 0},  // mirrored
	3: {-1, 0, 1, 0, -1, 1}, // upside down
	4: {1, 0, 0, 0, -1, 1},  // flipped
	5: {0, 1, 0, 1, 0, 0},   // transposed
	6: {0, -1, 1, 1, 0, 0},  // to be turned clockwise
	7: {0, -1, 1, -1, 0, 1}, // transposed the other way
	8: {0, 1, 0, -1, 0, 1},  // to be turned anticlockwise
}

func upright(pixels image.Image, orientation int) picture {
	if orientation < 1 || orientation >= len(turns) {
		orientation = 1
	}
	return picture{Image: pixels, turn: turns[orientation]}
}

// size returns the size as it is shown.
func (p picture) size() image.Point {
	size := p.Bounds().Size()
	if p.turn[0] == 0 {
		return image.Pt(size.Y, size.X)
	}
	return size
}

// onto returns the map from p's pixels to those of an upright image of the given size.
func (p picture) onto(size image.Point) f64.Aff3 {
	from := p.Bounds()
	row := func(t []float64, length int) (x, y, offset float64) {
		x = t[0] * float64(length) / float64(from.Dx())
		y = t[1] * float64(length) / float64(from.Dy())
		return x, y, t[2]*float64(length) - x*float64(from.Min.X) - y*float64(from.Min.Y)
	}
	var m f64.Aff3
	m[0], m[1], m[2] = row(p.turn[:3], size.X)
	m[3], m[4], m[5] = row(p.turn[3:], size.Y)
	return m
}

// orientation returns an image's EXIF orientation, or 0. Encoding anew drops the tag, so
// it has to be applied to the pixels.
func orientation(kind string, data []byte) int {
	const headerBytes, entryBytes, orientationTag = 8, 12, 0x112
	exif := exifOf(kind, data)
	order := tiffOrder(exif)
	if order == nil || len(exif) < headerBytes {
		return 0
	}
	directory := int64(order.Uint32(exif[4:]))
	if directory+2 > int64(len(exif)) {
		return 0
	}
	entries := exif[directory+2:]
	for i := range min(int(order.Uint16(exif[directory:])), len(entries)/entryBytes) {
		if entry := entries[i*entryBytes:]; order.Uint16(entry) == orientationTag {
			return int(order.Uint16(entry[8:]))
		}
	}
	return 0
}

// exifOf returns data from where its EXIF block begins, which is laid out as a TIFF file.
func exifOf(kind string, data []byte) []byte {
	switch kind {
	case jpegType:
		_, data, _ = bytes.Cut(data, []byte("Exif\x00\x00"))
	case pngType:
		_, data, _ = bytes.Cut(data, []byte("eXIf"))
	case webpType:
		const lengthBytes = 4
		_, data, _ = bytes.Cut(data, []byte("EXIF"))
		data = bytes.TrimPrefix(data[min(len(data), lengthBytes):], []byte("Exif\x00\x00"))
	}
	return data
}

// tiffOrder returns the byte order of a TIFF file, or nil for any other.
func tiffOrder(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte("II*\x00")):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte("MM\x00*")):
		return binary.BigEndian
	}
	return nil
}

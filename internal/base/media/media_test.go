package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
)

type encoder func(io.Writer, image.Image) error

func asJPEG(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) }
func asGIF(w io.Writer, m image.Image) error  { return gif.Encode(w, m, nil) }
func asTIFF(w io.Writer, m image.Image) error { return tiff.Encode(w, m, nil) }

var (
	red  = color.RGBA{R: 255, A: 255}
	blue = color.RGBA{B: 255, A: 255}

	small = Limits{Width: 100, Height: 100, Base64Bytes: 1 << 20}
)

// marked returns a blue image whose top left quarter is red.
func marked(width, height int) *image.RGBA {
	m := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(m, m.Rect, image.NewUniform(blue), image.Point{}, draw.Src)
	draw.Draw(m, image.Rect(0, 0, width/2, height/2), image.NewUniform(red), image.Point{}, draw.Src)
	return m
}

func encoded(t testing.TB, encode encoder, m image.Image) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := encode(&out, m); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// blankWebP returns a lossless WebP in which each of the five codes has one symbol, so that its pixels take no bits.
func blankWebP(width, height uint32) []byte {
	stream := binary.LittleEndian.AppendUint32([]byte{0x2f}, (width-1)|(height-1)<<14)
	stream = append(stream, 0x88, 0x88, 0x08)
	return append([]byte("RIFF\x14\x00\x00\x00WEBPVP8L\x08\x00\x00\x00"), stream...)
}

// declaring returns a small PNG whose header claims another size.
func declaring(t testing.TB, width, height uint32) []byte {
	data := encoded(t, png.Encode, marked(1, 1))
	binary.BigEndian.PutUint32(data[16:], width)
	binary.BigEndian.PutUint32(data[20:], height)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}

func fitted(t *testing.T, data []byte, limits Limits) (File, image.Image) {
	t.Helper()
	f, err := Fit(t.Context(), data, limits)
	if err != nil {
		t.Fatal(err)
	}
	m, kind, err := image.Decode(bytes.NewReader(f.Data))
	if err != nil || "image/"+kind != f.Type || !limits.takesBytes(len(f.Data)) {
		t.Fatalf("got %d bytes of %s as %s: %v", len(f.Data), kind, f.Type, err)
	}
	return f, m
}

func TestFit(t *testing.T) {
	tests := []struct {
		name      string
		data      []byte
		kind      string
		size      image.Point
		untouched bool
	}{
		{"a PNG at the limit", encoded(t, png.Encode, marked(100, 100)), pngType, image.Pt(100, 100), true},
		{"a small JPEG", encoded(t, asJPEG, marked(9, 9)), jpegType, image.Pt(9, 9), true},
		{"a small WebP", blankWebP(9, 9), webpType, image.Pt(9, 9), true},
		{"a tall PNG", encoded(t, png.Encode, marked(40, 400)), pngType, image.Pt(10, 100), false},
		{"a hairline", encoded(t, png.Encode, marked(9000, 1)), pngType, image.Pt(100, 1), false},
		{"a wide JPEG", encoded(t, asJPEG, marked(101, 50)), jpegType, image.Pt(100, 50), false},
		{"a wide WebP", blankWebP(400, 40), pngType, image.Pt(100, 10), false},
		{"a GIF", encoded(t, asGIF, marked(9, 9)), pngType, image.Pt(9, 9), false},
		{"a BMP", encoded(t, bmp.Encode, marked(9, 9)), pngType, image.Pt(9, 9), false},
		{"a TIFF", encoded(t, asTIFF, marked(200, 200)), pngType, image.Pt(100, 100), false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			f, m := fitted(t, tt.data, small)
			if f.Type != tt.kind || m.Bounds().Size() != tt.size || bytes.Equal(f.Data, tt.data) != tt.untouched {
				t.Errorf("got %s of %v, untouched: %v", f.Type, m.Bounds().Size(), bytes.Equal(f.Data, tt.data))
			}
		})
	}
}

func TestConversionKeepsEveryPixel(t *testing.T) {
	want := marked(70, 70)
	if _, got := fitted(t, encoded(t, bmp.Encode, want), small); !bytes.Equal(got.(*image.RGBA).Pix, want.Pix) {
		t.Error("the pixels have changed")
	}
}

func TestOrientationIsApplied(t *testing.T) {
	plain := encoded(t, asJPEG, marked(200, 100))
	// The quarter in which the red mark is shown, for each orientation.
	quarters := []image.Point{{0, 0}, {0, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 0}}
	for value, quarter := range quarters {
		segment := []byte("\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00")
		_, m := fitted(t, slices.Concat(plain[:2], segment, []byte{byte(value)}, make([]byte, 6), plain[2:]), small)
		size := m.Bounds().Size()
		if sideways := value >= 5 && value <= 8; sideways != (size == image.Pt(50, 100)) {
			t.Errorf("orientation %d: the size is %v", value, size)
		}
		if r, _, b, _ := m.At(size.X*(1+2*quarter.X)/4, size.Y*(1+2*quarter.Y)/4).RGBA(); r < b {
			t.Errorf("orientation %d: the mark is not in the quarter %v", value, quarter)
		}
	}
}

func TestTransparencyIsKeptOrTurnsWhite(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 200, 200))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix[len(noise.Pix)/2:])
	data := encoded(t, png.Encode, noise)
	if _, m := fitted(t, data, small); m.At(0, 0) != (color.NRGBA{}) {
		t.Errorf("the corner is %v", m.At(0, 0))
	}
	f, m := fitted(t, data, Limits{Width: 200, Height: 200, Base64Bytes: 3000})
	if r, _, _, _ := m.At(0, 0).RGBA(); r < 0xf000 || f.To.X >= 200 {
		t.Errorf("the corner of %v is %v", f.To, m.At(0, 0))
	}
}

func TestWhatCannotBeSentIsRefused(t *testing.T) {
	sound := encoded(t, png.Encode, marked(50, 50))
	tests := []struct {
		data   []byte
		limits Limits
		want   string
	}{
		{[]byte("BMW makes cars"), small, "it is not a PNG"},
		{nil, small, "it is not a PNG"},
		{[]byte("GIF89a\x00"), small, "damaged"},
		{sound[:len(sound)-30], Limits{Width: 10, Height: 10, Base64Bytes: 1 << 20}, "damaged"},
		{declaring(t, 30_000, 30_000), small, "30000 × 30000 pixels, too many"},
		{declaring(t, 90_000_000, 1), small, "too many"},
		{blankWebP(16384, 16384), small, "too many"},
		{sound, Limits{Width: 10, Height: 100, Base64Bytes: 1 << 20, NoResize: true}, "auto_resize is off"},
		{sound, Limits{Width: 100, Height: 100, Base64Bytes: 10}, "max_base64_bytes"},
	}
	for _, tt := range tests {
		if _, err := Fit(t.Context(), tt.data, tt.limits); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.20q: got %v, want %q", tt.data, err, tt.want)
		}
	}
}

func TestAnImageThatFitsNeedNotDecode(t *testing.T) {
	sound := encoded(t, asJPEG, marked(50, 50))
	twelveBits := bytes.Replace(sound, []byte("\xff\xc0\x00\x11\x08"), []byte("\xff\xc1\x00\x11\x0c"), 1)
	for data, damaged := range map[string]bool{
		string(sound):                false,
		string(twelveBits):           false,
		string(sound[:len(sound)-2]): true,
		string(sound[:12]):           true,
	} {
		f, err := Fit(t.Context(), []byte(data), small)
		if err != nil || string(f.Data) != data {
			t.Fatalf("%d bytes: got %d and %v", len(data), len(f.Data), err)
		}
		if err := f.Verify(t.Context()); (err != nil) != damaged {
			t.Errorf("%d bytes: Verify gave %v", len(data), err)
		}
	}
}

func TestOnlyItsFrameMakesAJPEGProgressive(t *testing.T) {
	baseline := encoded(t, asJPEG, marked(9, 9))
	progressive := bytes.Replace(baseline, []byte("\xff\xc0"), []byte("\xff\xc2"), 1)
	tests := []struct {
		plain    []byte
		inserted string
		perPixel int64
	}{
		{baseline, "\xff\xe1\x00\x04\xff\xc2", 4},
		{progressive, "\xff\xe1\x00\x04\xff\xc0", 15},
		{progressive, "\xff", 15},
	}
	for _, tt := range tests {
		data := slices.Concat(tt.plain[:2], []byte(tt.inserted), tt.plain[2:])
		if got := inspect(jpegType, data).memory(); got != 9*9*tt.perPixel {
			t.Errorf("with %q: %d bytes", tt.inserted, got)
		}
	}
}

func TestDecodingWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range maxDecoding {
			release, err := source{}.reserveMemory(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer release()
		}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() {
			_, err := Fit(ctx, blankWebP(200, 1), small)
			done <- err
		}()
		synctest.Wait()
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func FuzzFit(f *testing.F) {
	for _, encode := range []encoder{png.Encode, asJPEG, asGIF, bmp.Encode, asTIFF} {
		f.Add(encoded(f, encode, marked(6, 3)))
	}
	f.Add(blankWebP(6, 3))
	limits := Limits{Width: 4, Height: 4, Base64Bytes: 2000}
	f.Fuzz(func(t *testing.T, data []byte) {
		kind := Type(data)
		orientation(kind, data)
		if _, isImage := formats[kind]; !isImage {
			return
		}
		if inspect(kind, data).memory() > 1<<20 {
			return // It would only be slow.
		}
		got, err := Fit(t.Context(), data, limits)
		if err != nil {
			return
		}
		if again, err := Fit(t.Context(), got.Data, limits); err != nil || !bytes.Equal(again.Data, got.Data) {
			t.Errorf("the result does not fit: %v", err)
		}
	})
}

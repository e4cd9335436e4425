//go:build llamacpp

package llamacpp

import (
	"encoding/binary"
	"fmt"
)

// alignment is GGUF's default, for the start of each tensor's data.
const alignment = 32

// GGUF's codes for the types of values.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

// A matrix is a list of rows. One with a single row is stored as a vector.
type matrix [][]float32

// encodeGGUF returns a model file, in version 3 of the format.
func encodeGGUF(metadata map[string]any, tensors map[string]matrix) []byte {
	file := put([]byte("GGUF"), uint32(3), uint64(len(tensors)), uint64(len(metadata)))
	for key, value := range metadata {
		file = putValue(put(file, key), value)
	}

	var data []byte
	for name, m := range tensors {
		shape := []uint64{uint64(len(m[0]))}
		if len(m) > 1 {
			shape = append(shape, uint64(len(m)))
		}
		const float32Tensor = uint32(0)
		file = put(file, name, uint32(len(shape)), shape, float32Tensor, uint64(len(data)))
		for _, row := range m {
			data = put(data, row)
		}
		data = pad(data)
	}
	return append(pad(file), data...)
}

func putValue(b []byte, value any) []byte {
	switch v := value.(type) {
	case int:
		return put(b, typeUint32, uint32(v))
	case float32:
		return put(b, typeFloat32, v)
	case string:
		return put(b, typeString, v)
	case []int32:
		return put(b, typeArray, typeInt32, uint64(len(v)), v)
	case []string:
		b = put(b, typeArray, typeString, uint64(len(v)))
		for _, s := range v {
			b = put(b, s)
		}
		return b
	}
	panic(fmt.Sprintf("GGUF has no %T", value))
}

// put appends values in little-endian order, and a string after its length.
func put(b []byte, values ...any) []byte {
	for _, value := range values {
		if s, isString := value.(string); isString {
			b = append(put(b, uint64(len(s))), s...)
			continue
		}
		var err error
		b, err = binary.Append(b, binary.LittleEndian, value)
		if err != nil {
			panic(err)
		}
	}
	return b
}

func pad(b []byte) []byte { return append(b, make([]byte, -len(b)&(alignment-1))...) }

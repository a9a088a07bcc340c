package packed

import (
	"math"
	"strings"
)

// fields stores a list of strings in one string, which takes less memory than a []string, and can be compared and interned. It has a byte
// that gives the width of an offset (2 or 4), a table of little-endian offsets, and then the text. For {"ab", "c"}:
//
//	width  offsets   text
//	2      7, 9, 10  abc
//
// Field i lies between offsets i and i+1, so the first offset is also where the table ends.
type fields string

// join encodes a list of strings.
func join(all []string) fields {
	textSize := 0
	for _, field := range all {
		textSize += len(field)
	}
	width := 2
	if 1+(len(all)+1)*width+textSize > math.MaxUint16 {
		width = 4 // API objects are far below 4 GiB.
	}
	end := 1 + (len(all)+1)*width // the end of the table, and then of each field in turn

	table := append(make([]byte, 0, end), byte(width))
	table = appendOffset(table, end, width)
	for _, field := range all {
		end += len(field)
		table = appendOffset(table, end, width)
	}
	var b strings.Builder
	b.Grow(end)
	b.Write(table)
	for _, field := range all {
		b.WriteString(field)
	}
	return fields(b.String())
}

func appendOffset(table []byte, offset, width int) []byte {
	table = append(table, byte(offset&0xff), byte(offset>>8&0xff))
	if width == 4 {
		table = append(table, byte(offset>>16&0xff), byte(offset>>24&0xff))
	}
	return table
}

func (f fields) len() int {
	if f == "" {
		return 0
	}
	// The table runs from byte 1 to the first offset, and has one more offset than there are fields.
	return (f.offset(0)-1)/int(f[0]) - 1
}

func (f fields) at(i int) string { return string(f[f.offset(i):f.offset(i+1)]) }

func (f fields) offset(i int) int {
	width := int(f[0])
	b := f[1+i*width:]
	if width == 2 {
		return int(b[0]) | int(b[1])<<8
	}
	return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24
}

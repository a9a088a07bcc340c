// Package text keeps strings from hardware and users harmless and in a sensible order.
package text

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable returns s with whatever a terminal would act on, and bytes that are
// not UTF-8, written as escapes.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return s
	}
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r != utf8.RuneError && strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			quoted := strconv.Quote(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1]) // Drop the quotation marks.
		}
		s = s[size:]
	}
	return out.String()
}

// PrintableJSON escapes what encoding/json leaves for a terminal to act on, such
// as C1 controls and changes of direction. The result decodes to the same value.
func PrintableJSON(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for _, r := range string(data) {
		// A raw newline is only the JSON's layout. A rune above 0xffff does not fit one \u escape, so it stays too.
		if r == '\n' || r > 0xffff || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = fmt.Appendf(out, `\u%04x`, r)
		}
	}
	return out
}

// CompareNatural orders strings as people count: ttyUSB2 comes before ttyUSB10.
func CompareNatural(a, b string) int {
	x, y := a, b
	for x != "" && y != "" {
		digitsX, digitsY := leadingDigits(x), leadingDigits(y)
		if digitsX != "" && digitsY != "" {
			if c := compareNumbers(digitsX, digitsY); c != 0 {
				return c
			}
			x, y = x[len(digitsX):], y[len(digitsY):]
			continue
		}
		if x[0] != y[0] {
			return cmp.Compare(x[0], y[0])
		}
		x, y = x[1:], y[1:]
	}
	if x != y { // One string has ended, and comes first.
		return strings.Compare(x, y)
	}
	return strings.Compare(a, b) // They differ at most in leading zeros.
}

// compareNumbers compares two runs of digits of any length.
func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	if len(a) != len(b) {
		return cmp.Compare(len(a), len(b))
	}
	return strings.Compare(a, b)
}

func leadingDigits(s string) string {
	end := 0
	for end < len(s) && '0' <= s[end] && s[end] <= '9' {
		end++
	}
	return s[:end]
}

// Shorten returns s, or as much of it as fits in limit bytes with "..." after it.
func Shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len("...")], "") + "..."
}

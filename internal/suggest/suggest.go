// Package suggest guesses what a mistyped word was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// DidYouMean returns a clause to append to a refusal of word, which names the
// closest of the known words. It is empty if none is close.
func DidYouMean(word string, known []string) string {
	mostMistakes := max(1, len(word)/3)
	best, bestDistance := "", mostMistakes+1
	for _, candidate := range known {
		// Skip the costly comparison for a word that is far too long to be close.
		if len(word) > 2*len(candidate) {
			continue
		}
		if d := distance(strings.ToLower(word), strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b. It fills in the usual table of the distances
// between their beginnings, and keeps only the last three rows.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			substitute := old[j]
			if a[i] != b[j] {
				substitute++
			}
			row[j+1] = min(substitute, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

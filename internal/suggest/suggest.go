// Package suggest guesses what a mistyped word was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// DidYouMean returns a clause such as `; did you mean "vendors"?`, to append to the error about an unknown word. The clause names the
// closest of the known words, and is empty if none is close.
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

// distance counts the insertions, deletions, substitutions and swaps of neighbours that turn a into b. It fills in the usual edit-distance
// table, in which row i and column j hold the distance between a[:i] and b[:j]. It keeps only the last three rows.
func distance(a, b string) int {
	twoAbove, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		// This pass fills in row i+1, and reuses the memory of the oldest row. Each step of the inner loop fills in column j+1.
		twoAbove, above, row = above, row, twoAbove
		row[0] = i + 1
		for j := range len(b) {
			substitute := above[j]
			if a[i] != b[j] {
				substitute++
			}
			row[j+1] = min(substitute, above[j+1]+1, row[j]+1)      // substitute, delete or insert
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] { // Two neighbours are swapped.
				row[j+1] = min(row[j+1], twoAbove[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// Package suggest finds what a mistyped word was meant to be.
package suggest

import (
	"cmp"
	"fmt"
	"strings"
)

// Nearest returns the first of the candidates that are closest to a mistyped
// word, or "" if none is close. Case does not count.
func Nearest(typed string, candidates []string) string {
	// In half edits, so that a word cut short ranks between one edit and two.
	const cutShort = 3
	typed = strings.ToLower(typed)
	best, limit := "", 2*min(len(typed), 3)
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		distance := 2 * Distance(typed, lower)
		if len(typed) > 2 && strings.HasPrefix(lower, typed) {
			distance = min(distance, cutShort)
		}
		if distance < limit {
			best, limit = candidate, distance
		}
	}
	return best
}

// Ending returns "; did you mean X?" for the nearest candidate, or "".
func Ending(typed string, candidates []string) string {
	if meant := Nearest(typed, candidates); meant != "" {
		return fmt.Sprintf("; did you mean %s?", meant)
	}
	return ""
}

var otherSchemes = map[string]string{"gcs": "gs", "az": "azblob", "azure": "azblob", "local": "file"}

// Scheme returns our name for a URL scheme that other programs use, or else the one given.
func Scheme(typed string) string { return cmp.Or(otherSchemes[typed], typed) }

// Distance counts insertions, deletions, changes and swaps of neighbours.
func Distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}

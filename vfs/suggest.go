package vfs

import "strings"

// didYouMean completes an error with the known word that is nearest to a mistyped
// one, and what follows it in a URL. It returns "" if none is near.
func didYouMean(typed string, known []string, suffix string) string {
	const longestTried = 40
	if len(typed) > longestTried {
		return ""
	}
	// Short words, such as abfs and hdfs, are two slips apart by chance.
	best, allowed := "", min(1+len(typed)/5, 2)
	for _, word := range known {
		if n := slips(strings.ToLower(typed), word, allowed); n <= allowed {
			best, allowed = word, n-1
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + suffix + "?"
}

// slips counts the letters added, dropped, changed or swapped between two words,
// or returns more than allowed.
func slips(a, b string, allowed int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || allowed <= 0 {
		return max(len(a), len(b))
	}
	rest := min(slips(a[1:], b, allowed-1), slips(a, b[1:], allowed-1), slips(a[1:], b[1:], allowed-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		rest = min(rest, slips(a[2:], b[2:], allowed-1))
	}
	return 1 + rest
}

package vfs

import (
	"strings"

	"github.com/holdfast/holdfast/internal/suggest"
)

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
		if n := suggest.Distance(strings.ToLower(typed), word); n <= allowed {
			best, allowed = word, n-1
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + suffix + "?"
}

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/integrity"
)

func TestParityKeepsTheCountsExactThroughAFlipInEveryFile(t *testing.T) {
	t.Run("packed", func(t *testing.T) { flipEveryFile(t, "packed", "commits/", "offsets/", "metadata") })
	t.Run("spark", func(t *testing.T) { flipEveryFile(t, "spark", "commits/", "offsets/", "metadata", "state/0/1/") })
}

func flipEveryFile(t *testing.T, layout string, mended ...string) {
	text := realText(t, 60_000)
	start := text[:strings.LastIndexByte(string(text[:40_000]), '\n')+1]
	onBothEngines(t, func(t *testing.T, j *job) {
		j.flags = append(j.flags, "--layout", layout, "--parity", "5", "--batch-lines", "50", "--partitions", "2")
		j.write(start).wantCounts(independentCount(start))
		flipped := 0
		must(t, filepath.WalkDir(j.url, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || integrity.IsSidecar(entry.Name()) {
				return err
			}
			data, err := os.ReadFile(path)
			if err != nil || len(data) == 0 {
				return err
			}
			flipped++
			data[flipped*7919%len(data)] ^= 1 << (flipped % 8)
			return os.WriteFile(path, data, 0o600)
		}))
		said := j.write(text).wantCounts(independentCount(text))
		for _, file := range mended {
			if !strings.Contains(said, "mended") || !strings.Contains(said, "file="+file) {
				t.Errorf("of %d flipped files, it does not say that it mended %s: %s", flipped, file, said)
			}
		}
	})
}

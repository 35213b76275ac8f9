package batchlog

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

const (
	// firstFormat is that of every entry which the first release reads rightly.
	firstFormat = 1
	// formatOfNamedColumns is that of a commit whose catalog has types, columns or
	// operators that the first release does not know of.
	formatOfNamedColumns = 2
	// formatVersion is the newest that this build reads.
	formatVersion = formatOfNamedColumns

	// blankChecksum stands in for the checksum while that is computed. Every
	// format keeps this rule, so that damage is never taken for a newer format.
	blankChecksum = "0000000000000000"
)

var (
	checksumField = regexp.MustCompile(`"checksum":"([0-9a-f]{16})"`)
	versionLine   = regexp.MustCompile(`^v[0-9]+$`)
)

// A Mark says where one of our entries belongs.
type Mark struct {
	Format  int         `json:"format"`
	QueryID string      `json:"queryId"`
	Batch   int64       `json:"batch"`
	Epoch   fence.Epoch `json:"epoch"`
	// Previous is the digest of the commit of the batch before, if the chain has one.
	Previous string `json:"previous,omitempty"`
}

// check refuses an entry that is not in its place.
func (m Mark) check(queryID string, batch int64) error {
	if m.QueryID != queryID || m.Batch != batch {
		return format.Malformedf("it is in the wrong place: it belongs to batch %d of query %q", m.Batch, m.QueryID)
	}
	return nil
}

// Digest returns the digest of an entry, which no editor's traces change. That of a
// packed commit covers its JSON alone, so it stays when a repair takes a part out.
func Digest(data []byte) string {
	if pack.Is(data) {
		entry, _, _, _ := pack.Split(data)
		return stored.Digest(entry)
	}
	data, _ = tidy(data)
	return stored.Digest(data)
}

// encode joins the lines of an entry. If it is marked, object ends with a blank checksum.
func encode[T any](version string, object T, marked bool, rest []string) ([]byte, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	if version != "" {
		data = append([]byte(version+"\n"), data...)
	}
	checksumAt := bytes.LastIndex(data, []byte(blankChecksum))
	for _, line := range rest {
		data = append(append(data, '\n'), line...)
	}
	if marked {
		copy(data[checksumAt:], stored.Digest(data))
	}
	return data, nil
}

// A jsonLine is what the JSON in an entry is parsed into.
type jsonLine interface {
	// mark returns what our field says, or nil if there is none.
	mark() *Mark
}

// decode checks a tidy entry and parses its line of JSON. It returns the version
// line, which must be one of versions, and the lines after the JSON.
func decode(data []byte, into jsonLine, versions ...string) (version string, rest []string, err error) {
	if len(data) == 0 {
		return "", nil, format.Malformedf("the file is empty")
	}
	if _, err := checkChecksum(data); err != nil {
		return "", nil, err
	}
	lines := strings.Split(string(data), "\n")
	if len(versions) > 0 {
		version, lines = lines[0], lines[1:]
		switch {
		case !versionLine.MatchString(version):
			return "", nil, format.Malformedf("it does not start with a version line")
		case !slices.Contains(versions, version):
			return "", nil, format.Newerf("log version %s", version)
		case len(lines) == 0 && version == "v1":
			return version, nil, nil // Spark reads this as an empty object
		case len(lines) == 0:
			return "", nil, format.Malformedf("it ends after its version line")
		case lines[0] == "" && version == "v1":
			return version, lines[1:], nil // as a continuous trigger writes
		}
	}
	// Unmarshal goes on past a field of another type, which a later format may have.
	err = json.Unmarshal([]byte(lines[0]), into)
	if mark := into.mark(); mark != nil && mark.Format > formatVersion {
		return "", nil, format.Newerf("log format %d", mark.Format)
	} else if err != nil {
		return "", nil, format.Malformedf("its JSON is malformed: %v", err)
	}
	return version, lines[1:], nil
}

// checkChecksum checks an entry that looks like ours in either of two ways, so
// that no single flaw makes it pass for one of Spark's.
func checkChecksum(data []byte) (sealed bool, err error) {
	head := data
	if lines := bytes.SplitN(data, []byte("\n"), 3); len(lines) == 3 {
		head = data[:len(data)-len(lines[2])]
	}
	matches := checksumField.FindAllSubmatchIndex(head, -1)
	if matches == nil && !bytes.Contains(head, []byte(`"holdfast":`)) {
		return false, nil
	}
	if matches != nil {
		start := matches[len(matches)-1][2] // of the digits in the last such field
		end := start + len(blankChecksum)
		blanked := slices.Concat(data[:start], []byte(blankChecksum), data[end:])
		if stored.Digest(blanked) == string(data[start:end]) {
			return true, nil
		}
	}
	return true, format.Malformedf("the entry fails its own checksum")
}

package batchlog

import "github.com/holdfast/holdfast/stateengine/internal/format"

type metadataJSON struct {
	ID       string `json:"id"`
	Holdfast struct {
		Format   int    `json:"format"`
		Checksum string `json:"checksum"`
	} `json:"holdfast"`
}

func (m *metadataJSON) format() int { return m.Holdfast.Format }

// EncodeMetadata returns the metadata file of a query.
func EncodeMetadata(queryID string) ([]byte, error) {
	m := metadataJSON{ID: queryID}
	m.Holdfast.Format, m.Holdfast.Checksum = formatVersion, blankChecksum
	return encode("", m, true, nil)
}

// ParseMetadata returns the query id in a metadata file.
func ParseMetadata(data []byte) (string, error) {
	var m metadataJSON
	_, rest, err := decode(data, &m)
	if err == nil && (m.ID == "" || len(rest) > 0) {
		err = format.Malformedf("it is not one line that holds a query id")
	}
	return m.ID, err
}

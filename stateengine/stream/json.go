package stream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

var (
	byteOrderMark = []byte("\ufeff")
	errNotText    = errors.New("it is not UTF-8 text")
)

// DecodeJSON is the default decoder of the sources. It is json.Unmarshal, but that it takes a byte
// order mark, and refuses what that would let pass as another event: null, and bytes that are not UTF-8.
func DecodeJSON[E any](data []byte) (event E, err error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, byteOrderMark))
	switch {
	case len(data) == 0 || string(data) == "null":
		return event, errors.New("it is empty, or null")
	case !isText(data):
		return event, errNotText
	}
	err = json.Unmarshal(data, &event)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		err = fmt.Errorf("it is not JSON: %w", err)
	}
	return event, err
}

// isText is false for UTF-16 too, whose zero bytes are valid UTF-8.
func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

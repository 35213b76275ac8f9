package hdfs

import (
	"bytes"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// noReplace, before the source of a rename, asks the editor to forbid
// overwriting. HDFS allows no colon in a name, so a request that escaped the
// editor finds no source and changes nothing.
const noReplace = "/:noreplace:"

// Field numbers from Hadoop's ProtobufRpcEngine.proto and ClientNamenodeProtocol.proto.
const (
	fieldMethod    protowire.Number = 1 // of the request header
	fieldSource    protowire.Number = 1 // of rename2, addBlock and complete
	fieldTarget    protowire.Number = 2 // of rename2
	fieldOverwrite protowire.Number = 3 // of rename2
	fieldLastBlock protowire.Number = 3 // of addBlock and complete
)

// A requestEditor makes, on the wire, the requests that the client's API cannot.
// The client sends each request in one Write, and one at a time.
type requestEditor struct {
	file, lastBlock []byte // of the latest request that named a finished block
}

func (e *requestEditor) edit(packet []byte) []byte {
	r, ok := parseRequest(packet)
	if !ok {
		return packet
	}
	switch r.method() {
	case "rename2":
		// The client always asks to overwrite.
		if source, ok := bytes.CutPrefix(bytesField(r.body, fieldSource), []byte(noReplace)); ok {
			body := appendBytesField(nil, fieldSource, source)
			body = appendBytesField(body, fieldTarget, bytesField(r.body, fieldTarget))
			r.body = protowire.AppendVarint(protowire.AppendTag(body, fieldOverwrite, protowire.VarintType), 0)
			return r.packet()
		}
	case "addBlock", "complete":
		// The client names a finished block once only. If the NameNode says "not
		// yet" to that request, no retry without the block can succeed.
		file, block := bytesField(r.body, fieldSource), bytesField(r.body, fieldLastBlock)
		if block != nil {
			e.file, e.lastBlock = bytes.Clone(file), bytes.Clone(block)
		} else if len(file) > 0 && bytes.Equal(file, e.file) {
			r.body = appendBytesField(slices.Clip(r.body), fieldLastBlock, e.lastBlock)
			return r.packet()
		}
	}
	return packet
}

// A request is sent as a 4-byte length, then three messages, each after its varint length.
type request struct {
	rpcHeader, header, body []byte
}

func parseRequest(packet []byte) (r request, ok bool) {
	if len(packet) < 4 || int64(binary.BigEndian.Uint32(packet)) != int64(len(packet)-4) {
		return r, false
	}
	rest := packet[4:]
	for _, message := range []*[]byte{&r.rpcHeader, &r.header, &r.body} {
		var n int
		if *message, n = protowire.ConsumeBytes(rest); n < 0 {
			return r, false
		}
		rest = rest[n:]
	}
	return r, len(rest) == 0
}

func (r request) method() string { return string(bytesField(r.header, fieldMethod)) }

func (r request) packet() []byte { return frame(r.rpcHeader, r.header, r.body) }

func frame(messages ...[]byte) []byte {
	packet := make([]byte, 4)
	for _, message := range messages {
		packet = protowire.AppendBytes(packet, message)
	}
	binary.BigEndian.PutUint32(packet, uint32(len(packet)-4))
	return packet
}

// bytesField returns a string or a message within a message, or nil.
func bytesField(message []byte, number protowire.Number) []byte {
	for len(message) > 0 {
		found, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if found == number && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagSize:])
			return value
		}
		message = message[size:]
	}
	return nil
}

func appendBytesField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

package batchlog

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// RewriteOffsets returns an offsets entry with the changes that edit makes to its
// watermark, time, Conf and sources, and to our mark.
//
// What Spark wrote keeps its version, the order of its lines and keys, and the keys that we
// do not know; it loses only an editor's traces. One of ours gets a new checksum.
func RewriteOffsets(data []byte, edit func(*Offsets) error) ([]byte, error) {
	was, err := ParseOffsets(data)
	if err != nil {
		return nil, err
	}
	o, _ := ParseOffsets(data)
	if err := edit(o); err != nil {
		return nil, err
	}
	if o.Holdfast != nil {
		return o.Encode()
	}
	version, line, sources := splitEntry(data)
	if o.WatermarkMs != was.WatermarkMs {
		line.set("batchWatermarkMs", strconv.FormatInt(o.WatermarkMs, 10))
	}
	if o.TimestampMs != was.TimestampMs {
		line.set("batchTimestampMs", strconv.FormatInt(o.TimestampMs, 10))
	}
	if !maps.Equal(o.Conf, was.Conf) {
		line.set("conf", rewriteConf(line.get("conf"), was.Conf, o.Conf))
	}
	if o.Continuous && line.changed {
		return nil, ErrContinuous
	}
	data = joinEntry(version, line, o.sourceLines(sources))
	got, err := ParseOffsets(data)
	if err != nil {
		return nil, err
	}
	sameTimes := got.WatermarkMs == o.WatermarkMs && got.TimestampMs == o.TimestampMs
	if !sameTimes || !maps.Equal(got.Conf, o.Conf) || !got.SameOffsets(o) {
		return nil, errMisread
	}
	return data, nil
}

// errMisread reports an entry in which two keys stand for one field, or the like.
var errMisread = format.Malformedf("it would not read back as it was changed")

func rewriteConf(text string, was, is map[string]string) string {
	conf := parseObject(text)
	conf.members = slices.DeleteFunc(conf.members, func(m member) bool {
		_, stays := is[m.name]
		return !stays
	})
	conf.changed = true
	for _, key := range slices.Sorted(maps.Keys(is)) {
		if old, had := was[key]; !had || old != is[key] {
			conf.set(key, quote(is[key]))
		}
	}
	return conf.String()
}

// RewriteCommit is [RewriteOffsets] for a commit's watermark and IDs, and our mark. Of a
// packed commit it takes and returns the head.
func RewriteCommit(data []byte, edit func(*Commit)) ([]byte, error) {
	was, err := ParseCommit(data)
	if err != nil {
		return nil, err
	}
	c, _ := ParseCommit(data)
	edit(c)
	if c.Holdfast != nil {
		c.Holdfast.Format = max(c.Holdfast.Format, was.Holdfast.Format) // which its catalog needs, whatever Mark the edit gives it
		return c.Encode()
	}
	version, line, _ := splitEntry(data)
	if c.NextWatermarkMs != was.NextWatermarkMs {
		line.set("nextBatchWatermarkMs", strconv.FormatInt(c.NextWatermarkMs, 10))
	}
	if !sameIDs(c.IDs, was.IDs) {
		ids, _ := json.Marshal(c.IDs) // of strings alone
		line.set("stateUniqueIds", string(ids))
	}
	data = joinEntry(version, line, nil)
	got, err := ParseCommit(data)
	if err != nil {
		return nil, err
	}
	if got.NextWatermarkMs != c.NextWatermarkMs || !sameIDs(got.IDs, c.IDs) {
		return nil, errMisread
	}
	return data, nil
}

func sameIDs(a, b map[string][][]string) bool {
	return maps.EqualFunc(a, b, func(a, b [][]string) bool { return slices.EqualFunc(a, b, slices.Equal) })
}

// DeriveOffsets returns a copy of an offsets entry that has a partition count; 0 keeps
// the count. One of ours is given to place, which says where the copy belongs.
func DeriveOffsets(data []byte, partitions int, place func(*Offsets)) ([]byte, error) {
	return RewriteOffsets(data, func(o *Offsets) error {
		if count, _ := o.Partitions(); partitions != 0 && partitions != count {
			o.SetConf(ConfPartitions, strconv.Itoa(partitions))
		}
		if o.Holdfast != nil {
			place(o)
		}
		return nil
	})
}

// DeriveCommit returns a copy of a commit that names refs, which are as for SetRefs.
// Without refs, one of Spark's keeps its ids. place is as for DeriveOffsets. If that
// leaves the mark an Attempt, the copy is of the packed layout, and has no parts.
func DeriveCommit(data []byte, refs []layout.Ref, place func(*CommitMark)) ([]byte, error) {
	c, err := ParseCommit(data)
	if err != nil {
		return nil, err
	}
	if c.Holdfast == nil {
		return RewriteCommit(data, func(c *Commit) {
			if c.FormatV2 && len(refs) > 0 {
				c.IDs = IDsOf(refs)
			}
		})
	}
	needed := c.Holdfast.Format // by its catalog, whatever Mark it is given
	place(c.Holdfast)
	c.Holdfast.Format, c.Pack = max(c.Holdfast.Format, needed), nil
	if c.Holdfast.Attempt != "" {
		return c.EncodePacked(refs, inFolders(refs))
	}
	c.SetRefs(refs)
	return c.Encode()
}

// splitEntry takes apart an entry that parses.
func splitEntry(data []byte) (version string, line *object, rest []string) {
	data, _ = tidy(data)
	version, after, _ := strings.Cut(string(data), "\n")
	lines := strings.Split(after, "\n")
	return version, parseObject(lines[0]), lines[1:]
}

func joinEntry(version string, line *object, rest []string) []byte {
	// Spark reads a commit that ends after its version line, and none that goes on with an empty one.
	text := strings.Join(slices.Concat([]string{version, line.String()}, rest), "\n")
	return []byte(strings.TrimSuffix(text, "\n"))
}

// An object is a JSON object in which a member can be set, with no change to the others.
type object struct {
	text    string
	members []member
	changed bool
}

type member struct{ name, value string }

// parseObject reads valid JSON. Whatever is not an object has no members.
func parseObject(text string) *object {
	o := &object{text: text}
	decoder := json.NewDecoder(strings.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return o
	}
	for decoder.More() {
		key, _ := decoder.Token()
		name, isName := key.(string)
		var value json.RawMessage
		if !isName || decoder.Decode(&value) != nil {
			break
		}
		o.members = append(o.members, member{name, string(value)})
	}
	return o
}

func (o *object) index(name string) int {
	return slices.IndexFunc(o.members, func(m member) bool { return m.name == name })
}

func (o *object) get(name string) string {
	if i := o.index(name); i >= 0 {
		return o.members[i].value
	}
	return ""
}

func (o *object) set(name, value string) {
	o.changed = true
	if i := o.index(name); i >= 0 {
		o.members[i].value = value
	} else {
		o.members = append(o.members, member{name, value})
	}
}

func (o *object) String() string {
	if !o.changed {
		return o.text
	}
	members := make([]string, len(o.members))
	for i, m := range o.members {
		members[i] = quote(m.name) + ":" + m.value
	}
	return "{" + strings.Join(members, ",") + "}"
}

// quote spells a string in JSON, and like Spark leaves <, > and & as they are.
func quote(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

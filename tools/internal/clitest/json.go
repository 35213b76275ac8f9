package clitest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Shape is the fields that some JSON documents have, by their paths in jq.
type Shape struct {
	kinds   map[string][]string
	objects map[string]int // how many were seen at each path
	seen    map[string]int // how many values were
}

// ShapeOf reads documents, each of which may hold several JSON values.
func ShapeOf(t *testing.T, documents ...string) Shape {
	t.Helper()
	s := Shape{map[string][]string{}, map[string]int{}, map[string]int{}}
	for _, document := range documents {
		for decoder := json.NewDecoder(strings.NewReader(document)); decoder.More(); {
			var value any
			if err := decoder.Decode(&value); err != nil {
				t.Fatalf("%v in %.300s", err, document)
			}
			s.add("", value)
		}
	}
	return s
}

func (s Shape) add(path string, value any) {
	kind := "null"
	switch value := value.(type) {
	case bool:
		kind = "boolean"
	case float64:
		kind = "number"
	case string:
		kind = "string"
	case []any:
		kind = "array"
		for _, element := range value {
			s.add(path+"[]", element)
		}
	case map[string]any:
		kind = "object"
		s.objects[path]++
		for name, field := range value {
			s.add(path+"."+name, field)
		}
	}
	if s.seen[path]++; !slices.Contains(s.kinds[path], kind) {
		s.kinds[path] = append(s.kinds[path], kind)
	}
}

// Facts gives each field a line, with its types and whether it may be left out.
func (s Shape) Facts(command string) (facts []string) {
	for _, path := range slices.Sorted(maps.Keys(s.kinds)) {
		if path == "" {
			continue
		}
		fact := fmt.Sprintf("%s: %s %s", command, path, strings.Join(slices.Sorted(slices.Values(s.kinds[path])), " or "))
		if parent := path[:max(strings.LastIndex(path, "."), 0)]; !strings.HasSuffix(path, "[]") && s.seen[path] < s.objects[parent] {
			fact += ", optional"
		}
		facts = append(facts, fact)
	}
	return facts
}

// Samples returns a T as JSON with every field set, and with every field unset
// from each depth on, so that omitempty, null and MarshalJSON all show. A slice
// is never nil: whether one can be is for real output to show.
func Samples[T any](t *testing.T) (documents []string) {
	t.Helper()
	for depth, full := 0, false; !full; depth++ {
		value := new(T)
		full = fill(reflect.ValueOf(value).Elem(), depth)
		text, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		documents = append(documents, string(text))
	}
	return documents
}

// fill sets what lies within depth, and reports whether that was all of v.
func fill(v reflect.Value, depth int) (full bool) {
	switch {
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), min(depth, 1), 1))
		return depth > 0 && fill(v.Index(0), depth-1)
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		full = true
		for _, field := range v.Fields() {
			if field.CanSet() && !fill(field, depth) {
				full = false
			}
		}
		return full
	case depth == 0:
		return false
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return fill(v.Elem(), depth-1)
	case v.Kind() == reflect.Struct:
		v.Set(reflect.ValueOf(time.Unix(1, 0)))
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type())) // panics on a kind that needs a case here
	}
	return true
}

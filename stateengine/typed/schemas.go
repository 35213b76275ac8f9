package typed

import (
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
)

func schemaOf(fields ...sparkrow.Field) sparkrow.Schema { return sparkrow.Schema{Fields: fields} }

func dummySchema() sparkrow.Schema {
	return schemaOf(sparkrow.Field{Name: "__dummy__", Type: sparkrow.Type{Kind: sparkrow.Void}, Nullable: true})
}

func longField(name string) sparkrow.Field {
	return sparkrow.Field{Name: name, Type: sparkrow.Type{Kind: sparkrow.Long}}
}

func structField(name string, schema sparkrow.Schema) sparkrow.Field {
	return sparkrow.Field{Name: name, Type: sparkrow.Type{Kind: sparkrow.Struct, Fields: schema.Fields}}
}

// prefixRows declares a family whose keys are the operator's key and one more
// column. A struct is hashed as its fields are, so they lie with the plain key.
func prefixRows(key sparkrow.Schema, second sparkrow.Field) checkpoint.Schema {
	return checkpoint.Schema{Key: schemaOf(structField("key", key), second), PrefixFields: 1, PartitionBy: []int{0}}
}

// timeRows declares an index: a time, the operator's key, and perhaps more.
func timeRows(time string, key sparkrow.Schema, more ...sparkrow.Field) checkpoint.Schema {
	fields := append([]sparkrow.Field{longField(time), structField("key", key)}, more...)
	return checkpoint.Schema{Key: schemaOf(fields...), Value: dummySchema(), OrderFields: []int{0}, PartitionBy: []int{1}}
}

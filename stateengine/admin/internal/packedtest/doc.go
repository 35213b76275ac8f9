// Package packedtest has only tests. They hold every command, on the packed layout, to
// a model of the rows that shares no code with the product.
package packedtest

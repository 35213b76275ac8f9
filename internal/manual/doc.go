// Package manual has only tests, which keep the README and docs/ true: their Go
// code compiles, their links lead somewhere, and the README's examples run.
package manual

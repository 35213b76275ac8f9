//go:build !unix

package meter

// Now measures nothing on this system, and returns zeros.
func Now() Usage { return Usage{} }

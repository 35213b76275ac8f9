// Package promises has only tests, which hold every build to what earlier
// releases promised: their API still compiles, and their files still open whole.
package promises

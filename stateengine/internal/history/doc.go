// Package history is the model of a store: it says what the files in a store's
// folder mean. A load, retention, verify, inspect, gc, copy and repair all ask it,
// and none of them has an answer of its own.
//
//	Which attempt at a version is committed?   Store.Committed   committed.go
//	By which files does a version load?        Store.Route       route.go
//	Which is the oldest version kept?          Store.Window      window.go
//	What is each file for?                     Store.Classify    classify.go
//	What is in a packed commit?                Listing.AddParts  parts.go
//	How do Spark's checkpoints differ?         Rules             rules.go
//
// It makes no request. A [Listing] gives it the names, and whatever lies inside a
// file comes from the caller: fetched on demand for a load or a pass of retention,
// and already at hand for verify.
//
// It judges no bytes, and its answers are only as fresh as the listing. Where a
// fact is lacking, it gives the answer that deletes less.
package history

package damagetest

import (
	"reflect"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// A Setup is how a [Program] writes its checkpoint.
type Setup struct {
	Engine stateengine.Engine
	Layout checkpoint.Layout
	Parity int // in percent
}

func (s Setup) String() string {
	if reflect.ValueOf(s.Engine).IsZero() {
		return string(s.Layout) + " memory"
	}
	return string(s.Layout) + " rocksdb"
}

// WithParity returns the setup with that percent of parity.
func (s Setup) WithParity(percent int) Setup {
	s.Parity = percent
	return s
}

// Engines returns the engines of this build, by name.
func Engines() map[string]stateengine.Engine {
	engines := map[string]stateengine.Engine{"memory": {}}
	if rocksdb.Available() {
		engines["rocksdb"] = rocksdb.Engine()
	}
	return engines
}

// EachEngine runs a test with each of them.
func EachEngine(t *testing.T, test func(*testing.T, stateengine.Engine)) {
	for name, engine := range Engines() {
		t.Run(name, func(t *testing.T) { test(t, engine) })
	}
}

// EachLayout runs a test on both layouts, with the memory engine.
func EachLayout(t *testing.T, test func(*testing.T, Setup)) {
	for _, layout := range []checkpoint.Layout{checkpoint.Spark, checkpoint.Packed} {
		t.Run(string(layout), func(t *testing.T) { test(t, Setup{Layout: layout}) })
	}
}

// EachSetup runs a test on both layouts, and on Spark's with RocksDB too. The program's stores
// fit in a packed commit, where no engine leaves a trace.
func EachSetup(t *testing.T, test func(*testing.T, Setup)) {
	EachLayout(t, test)
	if rocksdb.Available() {
		t.Run("spark rocksdb", func(t *testing.T) { test(t, Setup{Engine: rocksdb.Engine(), Layout: checkpoint.Spark}) })
	}
}

// Start is [Setup.Start] in Spark's layout, for a test that names a store's files.
func Start(t testing.TB, fsys *vfs.FS, engine stateengine.Engine) *Program {
	t.Helper()
	return Setup{Engine: engine, Layout: checkpoint.Spark}.Start(t, fsys)
}

// Own is the like for [Setup.Own].
func Own(t testing.TB, engine stateengine.Engine, batch int64) Files {
	t.Helper()
	return Setup{Engine: engine, Layout: checkpoint.Spark}.Own(t, batch)
}

package reader

// Lazily returns a Reader whose views check only those blocks of a snapshot that they read.
// They cannot go round a damaged snapshot, since they meet the damage too late.
func (r *Reader) Lazily() *Reader {
	lazy := *r
	lazy.views.Lazy = true
	return &lazy
}

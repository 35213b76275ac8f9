package stateengine

import "context"

// Unload does to a store now what being idle does.
func (db *DB) Unload(ctx context.Context, id StoreID) error {
	s, err := db.acquire(ctx, Ref{Store: id})
	if err != nil {
		return err
	}
	defer s.release()
	s.unload()
	return nil
}

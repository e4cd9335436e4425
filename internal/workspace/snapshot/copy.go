package snapshot

// Packs returns the paths of the packs in the data folder. One may be copied while
// it grows: opening the copy discards its unfinished last batch.
func (s *Store) Packs() ([]string, error) { return packsBeside(s.privatePath("")) }

package snapshot

// Packs returns the paths of the packs in the data folder. One may be copied while
// it grows: opening the copy cuts off the batch that was under way.
func (s *Store) Packs() ([]string, error) { return packsBeside(s.privatePath("")) }

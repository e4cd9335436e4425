package store

import "strings"

// OfUser returns the scope of a user's sessions. Those with no user are in no such list, so
// data from before there were users needs no change.
func OfUser(user string) string { return "o" + user }

// User returns the user of a session that is in these lists.
func User(scopes []string) string {
	for _, scope := range scopes {
		if user, ok := strings.CutPrefix(scope, OfUser("")); ok {
			return user
		}
	}
	return ""
}

// UserOf returns a session's user as its listing has it, and whether it has a listing. It
// reads only this machine's disk, and no event.
func (s *Store) UserOf(id string) (user string, listed bool) {
	scopes := s.journal.Scopes(id)
	return User(scopes), len(scopes) > 0
}

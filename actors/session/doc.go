// Package session holds the types that a Troupe host stores and returns: the events in
// a session's journal, and the messages, lists and statuses that are built from them.
//
// It guarantees that the JSON form of every event is the stored form. Fields
// may be added to it; none is renamed, removed or given a new meaning.
//
// Values that a host hands out may be shared with other readers. Treat their
// slices and pointers as read-only.
package session

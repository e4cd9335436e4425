// Package schedule sends prompts to sessions at later times.
//
// It guarantees:
//
//  1. A slot fires at most once, whatever happens to the host or its clock. A firing is
//     stored before it is sent, under an id that derives from its schedule and its slot, and
//     is sent until the session has answered.
//  2. A condition runs at most once for a slot. Its start is stored first, and one whose
//     answer is lost counts as cut short.
//  3. However many slots were missed, one late firing stands for them all.
//  4. A firing never ends a session's hold or commits its revert, and does not join one of
//     its own that still waits. The session decides that, in one step with the admission.
//  5. Nothing fires in a restored or repaired copy until it is resumed.
//
// The rules are the pure methods of state. The [Service] stores their results, and acts on them.
package schedule

// Package landlock confines commands where the kernel refuses namespaces.
//
// Landlock only grants, and a grant covers all that is beneath a folder. So the folders above
// a hidden or frozen path get no more than that path has, and each of their other entries gets
// a grant of its own. That leaves a gap between what the policy allows and what Landlock
// grants: those folders themselves, and entries that appear in them later. Landlock also
// ignores a file's attributes, and the address of a connection.
//
// A seccomp filter therefore hands such calls to the box's other threads, which are not
// confined. They answer in one of three ways:
//
//  1. They refuse the call.
//  2. They let the kernel go on with it. The command may have changed the memory or the
//     descriptors that the call names, so this is right only where Landlock checks the call
//     itself, or where the answer depends on registers alone.
//  3. They make the call, from their own copy of its arguments and with the caller's
//     credentials, on a file or socket that they hold and have checked.
//
// Without the box every such call fails, so nothing gets out when it dies.
package landlock

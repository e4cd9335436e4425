package seccomp

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are offsets in the kernel's struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

// firstX32 is where the numbers of amd64's x32 calls begin.
const firstX32 = 0x40000000

// A Verdict is a BPF program that decides a call.
type Verdict []unix.SockFilter

// Rules has the verdicts by the calls' numbers. A call without one is allowed.
type Rules map[uintptr]Verdict

// Allow lets the call go ahead.
func Allow() Verdict { return result(unix.SECCOMP_RET_ALLOW) }

// Notify leaves the call to whoever reads the descriptor that [Rules.Listen] returns.
func Notify() Verdict { return result(unix.SECCOMP_RET_USER_NOTIF) }

// Fail makes the call fail.
func Fail(errno unix.Errno) Verdict { return result(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// IfAny chooses by whether an argument, counted from 0, has any of the bits.
func IfAny(arg int, bits uint32, then, otherwise Verdict) Verdict {
	return slices.Concat(loadArg(arg), branch(unix.BPF_JSET, bits, then), otherwise)
}

// Switch chooses by the value of an argument's bits in mask.
func Switch(arg int, mask uint32, cases map[uint32]Verdict, otherwise Verdict) Verdict {
	v := append(loadArg(arg), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask})
	for _, value := range slices.Sorted(maps.Keys(cases)) {
		v = append(v, branch(unix.BPF_JEQ, value, cases[value])...)
	}
	return append(v, otherwise...)
}

// IfOneOf chooses by whether an argument has one of the values.
func IfOneOf(arg int, values []uint32, then, otherwise Verdict) Verdict {
	v := loadArg(arg)
	for _, value := range values {
		v = append(v, branch(unix.BPF_JEQ, value, then)...)
	}
	return append(v, otherwise...)
}

func result(action uint32) Verdict { return Verdict{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

func load(offset int) Verdict {
	return Verdict{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}}
}

// loadArg loads the low half of an argument, which is all that the kernel reads of an int.
func loadArg(arg int) Verdict { return load(offsetArgs + 8*arg) }

// branch runs then if the test holds, and else goes on behind it.
func branch(test uint16, value uint32, then Verdict) Verdict {
	if len(then) > 255 {
		panic("seccomp: a verdict is too long to jump over")
	}
	return append(Verdict{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
}

// Install puts the rules on the calling thread, which must be locked, and on all that it starts.
func (r Rules) Install() error {
	_, err := r.install(0)
	return err
}

// Listen is Install for rules with [Notify]. Once a call has been received from the descriptor,
// only a fatal signal interrupts it, so none is made twice.
func (r Rules) Listen() (fd int, err error) {
	return r.install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
}

func (r Rules) install(flags uintptr) (int, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return -1, fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	}
	foreign := Fail(unix.ENOSYS)
	filter := slices.Concat(
		load(offsetArch), Verdict{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: arch, Jt: 1}}, foreign,
		load(offsetNumber), branch(unix.BPF_JGE, firstX32, foreign))
	for _, number := range slices.Sorted(maps.Keys(r)) {
		filter = append(filter, branch(unix.BPF_JEQ, uint32(number), r[number])...)
	}
	filter = append(filter, Allow()...)
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return -1, os.NewSyscallError("prctl", err)
	}
	// Without SPEC_ALLOW, kernels before 5.16 slow every filtered program down.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}

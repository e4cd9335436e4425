//go:build !linux

package sandboxtest

import (
	"errors"
	"syscall"
	"testing"
)

func (Machine) available() error { return errors.ErrUnsupported }

func (Machine) attributes(string) (*syscall.SysProcAttr, error) { return nil, errors.ErrUnsupported }

func (Machine) refuse(*testing.T) {}

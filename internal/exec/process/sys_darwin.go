package process

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const sharedClockID = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

func probeCgroup(*os.File) error { return errors.ErrUnsupported }

func labelFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

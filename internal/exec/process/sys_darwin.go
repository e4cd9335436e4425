package process

import (
	"errors"
	"os"
)

func probeCgroup(*os.File) error { return errors.ErrUnsupported }

func labelFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

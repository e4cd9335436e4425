package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/troupe/troupe/internal/front/rest"
	"github.com/troupe/troupe/internal/ops/backup"
)

// Backup saves a backup of the host at path, or leaves path as it was.
func (c *Connection) Backup(ctx context.Context, path string, progress func(backup.Progress)) (report backup.Report, err error) {
	err = c.api.Download(ctx, "/api/troupe/backup", func(from io.Reader) (err error) {
		report, err = backup.Save(from, path, progress)
		return err
	})
	return report, err
}

// Verify has the host check all its data.
func (c *Connection) Verify(ctx context.Context, progress func(backup.Progress)) (backup.Report, error) {
	stream, err := c.api.Open(ctx, "/api/troupe/verify", rest.DefaultTimeout)
	if err != nil {
		return backup.Report{}, err
	}
	defer stream.Close()
	for {
		step, err := nextStep(stream)
		if err != nil {
			return backup.Report{}, fmt.Errorf("the check was not finished: %w", err)
		}
		if step.Report != nil {
			return *step.Report, nil
		}
		progress(*step.Progress)
	}
}

// nextStep returns a step that has a report or progress.
func nextStep(stream *rest.Stream) (backup.Step, error) {
	var step backup.Step
	text, err := stream.Next()
	if err != nil {
		return step, err
	}
	if err := json.Unmarshal(text, &step); err != nil {
		return step, err
	}
	if step.Report == nil && step.Progress == nil {
		return step, errors.New(step.Error)
	}
	return step, nil
}

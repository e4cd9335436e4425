package lifecycle

import "github.com/troupe/troupe/actors/session"

// StartSlashCommand is journaled before a slash command has any effect, so that a retry
// does not run it again.
type StartSlashCommand struct {
	session.CommandStarted
	// Template says that a prompt is to follow, so the inbox must be able to take one.
	Template bool
}

func (c StartSlashCommand) decide(d *decision) error {
	if d.Deleting || d.Seeding {
		return session.ErrNotFound
	}
	if c.Template {
		if err := d.checkInbox(); err != nil {
			return err
		}
	}
	d.emit(c.CommandStarted)
	return nil
}

// EndSlashCommand reports the outcome of a slash command that admits no prompt: a plugin's
// command, or a template that has failed.
type EndSlashCommand session.CommandEnded

func (c EndSlashCommand) decide(d *decision) error {
	d.emit(session.CommandEnded(c))
	return nil
}

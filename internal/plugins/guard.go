package plugins

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/plugin"
)

// A guard is a plugin with a hook that can stop a tool call. While a guard has failed,
// the calls that it would have seen must ask a person. A plugin that does not load
// cannot say what hooks it has, so they are kept in the journal. Until a revision has
// been set up, the hooks that its source names count too.

const (
	// guardsID names the storage of the records. No plugin's id has a space.
	guardsID = "troupe guards"
	// syncRetry is the pause before a failed read or write of a record is tried again.
	syncRetry = time.Second
)

var (
	beforeHook     = (*plugin.ToolBefore)(nil).HookName()
	permissionHook = (*plugin.PermissionEvaluate)(nil).HookName()
	shellHook      = (*plugin.ShellCreate)(nil).HookName()
)

func isGuardHook(name string) bool {
	return name == beforeHook || name == permissionHook || name == shellHook
}

// guardRecord is what the journal holds of a guard, for all users, directories and nodes.
type guardRecord struct {
	// Code is the revision that had the hooks. Only another revision can remove a hook
	// from the record, since one revision may register it in one directory and not another.
	Code  string   `json:"code"`
	Hooks []string `json:"hooks"`
	// Path is that of a local plugin.
	Path string `json:"path,omitempty"`
}

// guardState is what a slot knows of its plugin's guard hooks.
type guardState struct {
	hooks []string // sorted; the slice is replaced, never changed
	// recordRead says that the journal's record has been merged into hooks.
	recordRead bool
	// synced says that the journal's record is up to date.
	synced bool
	// confirmed says that the slot's own revision has been set up, so hooks are known to be its own.
	confirmed bool
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// noteGuard records that g has a guard hook. The caller holds the lock.
func (g *generation) noteGuard(hook string) {
	g.guardHooks = union(g.guardHooks, []string{hook})
	if known := &g.slot.guardState; !slices.Contains(known.hooks, hook) {
		known.hooks = union(known.hooks, g.guardHooks)
		known.synced = false
		g.location.upkeep.Raise()
	}
}

// missesGuard reports whether the plugin has failed and had this guard hook. Until the
// journal has been read, it is assumed to have had every one. The caller holds the lock.
func (s *slot) missesGuard(hook string) bool {
	if s.failed() == nil || !isGuardHook(hook) {
		return false
	}
	if !s.guardState.confirmed && slices.Contains(s.namedGuards, hook) {
		return true
	}
	return !s.guardState.recordRead || slices.Contains(s.guardState.hooks, hook)
}

// Unguarded says why a guard will not see events like e, or returns "" if all will.
func (l *Location) Unguarded(e plugin.Event) (reason string) {
	if l == nil {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unguarded(e.HookName())
}

func (l *Location) unguarded(hook string) (reason string) {
	for _, s := range l.slots {
		if s.missesGuard(hook) {
			return unguardedReason(s.name(), s.failed().Message)
		}
	}
	return ""
}

func unguardedReason(name, cause string) string {
	return fmt.Sprintf("The plugin %s, which checks such calls, has failed: %.300s", name, cause)
}

// syncGuards brings the slots and the journal up to date with each other.
func (l *Location) syncGuards() {
	for _, s := range l.slots { // Only this goroutine writes l.slots.
		l.mu.Lock()
		synced := s.guardState.synced
		s.guardState.synced = true
		l.mu.Unlock()
		if synced || l.ctx.Err() != nil {
			continue
		}
		if err := l.syncGuard(s); err != nil {
			l.log.Warn("cannot record a plugin's hooks; trying again", zap.String("plugin", s.name()), zap.Error(err))
			l.mu.Lock()
			s.guardState.synced = false
			l.mu.Unlock()
			time.AfterFunc(syncRetry, l.upkeep.Raise)
		}
	}
}

func (l *Location) syncGuard(s *slot) error {
	storage := l.manager.options.Host.Storage("", guardsID)
	identity := fmt.Appendf(nil, "%q %q %q", s.source.Type, s.source.Target, s.resolvedFrom)
	key := fmt.Sprintf("%x", sha256.Sum256(identity))
	var record guardRecord
	stored, err := storage.Get(key)
	if stored != nil {
		err = json.Unmarshal(stored, &record)
	}
	if err != nil {
		return err
	}

	l.mu.Lock()
	known := &s.guardState
	if !known.confirmed || record.Code == s.code {
		known.hooks = union(known.hooks, record.Hooks)
	}
	if known.confirmed {
		record.Code = s.code
	}
	known.recordRead = true
	record.Hooks = known.hooks
	l.mu.Unlock()

	if len(record.Hooks) == 0 {
		if stored == nil {
			return nil
		}
		return storage.Remove(key)
	}
	if s.source.Type == "local" {
		record.Path = s.source.Target
	}
	text, _ := json.Marshal(record) // strings always encode
	err = storage.Set(key, text)
	if errors.Is(err, session.ErrLimit) {
		return errors.Join(err, forgetDeletedGuards(storage))
	}
	return err
}

// forgetDeletedGuards removes the records of local plugins whose files are gone, to free storage.
func forgetDeletedGuards(storage plugin.Storage) error {
	entries, err := storage.Scan("", "", 0)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var record guardRecord
		if err := json.Unmarshal(entry.Value, &record); err != nil || record.Path == "" {
			continue
		}
		_, err := workspace.Lookup(filepath.Dir(record.Path), func() (fs.FileInfo, error) {
			return os.Lstat(record.Path)
		})
		if !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := storage.Remove(entry.Key); err != nil {
			return err
		}
	}
	return nil
}

// watchRestrictions returns a function that reports whether, since this call, e has lost a
// tool or an agent's rules have changed. A plugin that does either counts as a guard,
// because without it more might be allowed.
func watchRestrictions(e plugin.Event) (changed func() bool) {
	switch e := e.(type) {
	case *plugin.Tools:
		names := inOrder(e.ByName, nil)
		return func() bool {
			return slices.ContainsFunc(names, func(name string) bool {
				_, kept := e.ByName[name]
				return !kept
			})
		}
	case *plugin.Agents:
		rules := map[string][]session.Rule{}
		for id, agent := range e.ByID {
			rules[id] = slices.Clone(agent.Permissions)
		}
		return func() bool {
			for id, before := range rules {
				if agent, kept := e.ByID[id]; kept && !slices.Equal(agent.Permissions, before) {
					return true
				}
			}
			return false
		}
	}
	return func() bool { return false }
}

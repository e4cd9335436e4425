package actors

import (
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/plugin"
)

// Options configure a host. Only DataDir is required.
type Options struct {
	// DataDir is the folder that holds the journal. One host has it at a time.
	DataDir string
	// ConfigFile is a JSONC file, and Config is JSONC text that is merged over
	// it. docs/reference/configuration.md lists the keys.
	ConfigFile string
	Config     string
	// InheritConfig also obeys the restrictions in the user's and the system's OpenCode
	// config, as the troupe command does.
	InheritConfig bool
	// Model is the default model, as "provider/name". It overrides the config.
	Model string
	// Tools are offered to models beside the built-in ones.
	Tools []Tool
	// Plugins are set up in every directory, before those of the config.
	Plugins []plugin.Plugin
	// Logger gets the host's log. The default discards it.
	Logger *zap.Logger
	// Passive opens the folder without running anything. Commands are journaled,
	// and the work that they ask for is left to the next host.
	Passive bool
	// Reattach lets commands outlive a crash of this program for lifecycle.reattach, so that
	// the next host can take them up, as with troupe serve. Otherwise they are killed at once.
	Reattach bool
	// Cluster is a cluster.Config, if the host is to be a node. Open does not wait for
	// it to join; [Host.Ready] tells when it has.
	Cluster port.Cluster
	// Services are what troupe serve adds to a host: metrics, traces, webhooks and the
	// connection to a relay. Other programs leave it nil.
	Services *service.Set
}

// Limits are the settings that a program's own server in front of the host should enforce.
// [Host.Handler] enforces them itself.
type Limits struct {
	// RequestBytes bounds a request's body.
	RequestBytes int
	// SubscriberBytes bounds the events that wait for one slow client.
	SubscriberBytes int
}

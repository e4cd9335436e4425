package server

import (
	"net"
	"os"
	"strings"
	"time"
)

const (
	notifyVariable = "NOTIFY_SOCKET"
	notifyTimeout  = time.Second
	// maxStatusBytes keeps a message within the 4 KiB that systemd reads.
	maxStatusBytes = 2 << 10
)

// ServiceManager is the socket at which systemd hears from a service, or "" if there is none.
type ServiceManager string

// TakeServiceManager removes the socket's address from the environment, so that no command
// inherits it.
func TakeServiceManager() ServiceManager {
	address := os.Getenv(notifyVariable)
	_ = os.Unsetenv(notifyVariable) // It cannot fail on Unix.
	return ServiceManager(address)
}

// Ready ends a start or a reload. Like the other methods, it sets the text that
// systemctl status shows.
func (m ServiceManager) Ready(status string) { m.notify("READY=1", status) }

// Reloading begins a reload.
func (m ServiceManager) Reloading(status string) { m.notify("RELOADING=1", status) }

// Stopping begins a drain.
func (m ServiceManager) Stopping(status string) { m.notify("STOPPING=1", status) }

// notify drops a message that cannot be sent, since the log says the same.
func (m ServiceManager) notify(state, status string) {
	if m == "" {
		return
	}
	conn, err := net.Dial("unixgram", string(m))
	if err != nil {
		return
	}
	defer conn.Close()
	status = strings.Join(strings.Fields(status), " ")
	status = strings.ToValidUTF8(status[:min(len(status), maxStatusBytes)], "")
	_ = conn.SetDeadline(time.Now().Add(notifyTimeout))
	_, _ = conn.Write([]byte(state + "\nSTATUS=" + status))
}

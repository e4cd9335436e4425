package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/troupe/troupe/internal/exec/process"
)

const (
	folderName = "keeper"
	socketName = "socket"
	recordName = "keeper.json"
	pidName    = "pid" // for a service manager
)

// A folder is where a keeper waits for the next host. It is in the data folder, and is held
// open, so that it stays the same if that is moved.
type folder struct{ root *os.Root }

// A record tells the next host how to reach a keeper.
type record struct {
	// Token proves that a host can read the folder. Some sandboxes cannot hide a socket.
	Token   string `json:"token"`
	PID     int    `json:"pid"`
	Started uint64 `json:"started"`
	// Build is the keeper's executable, and Folder tells this folder from a copy.
	Build  string `json:"build"`
	Folder string `json:"folder"`
}

func (r record) keeper() process.ID { return process.ID{PID: r.PID, Started: r.Started} }

func openFolder(path string) (folder, error) {
	root, err := os.OpenRoot(path)
	return folder{root}, err
}

func (f folder) close() { f.root.Close() }

// fileID names a file on this machine.
func fileID(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Dev, ":", stat.Ino)
}

// thisBuild names the program that is running.
func thisBuild() string {
	path, _ := executable()
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(fileID(info), ":", info.Size(), ":", info.ModTime().UnixNano())
}

// read returns the record, if there is one that was written here.
func (f folder) read() (r record, ok bool) {
	text, err := f.root.ReadFile(recordName)
	if err != nil || json.Unmarshal(text, &r) != nil {
		return record{}, false
	}
	info, err := f.root.Stat(".")
	return r, err == nil && r.Folder == fileID(info)
}

// write syncs nothing, since no keeper outlives its machine.
func (f folder) write(r record) error {
	info, err := f.root.Stat(".")
	if err != nil {
		return err
	}
	r.Folder = fileID(info)
	if err := f.root.WriteFile(pidName, []byte(strconv.Itoa(r.PID)+"\n"), 0o600); err != nil {
		return err
	}
	return f.root.WriteFile(recordName, mustJSON(r), 0o600)
}

// erased reports whether no host could find the keeper any more.
func (f folder) erased() bool {
	_, err := f.root.Stat(recordName)
	return errors.Is(err, fs.ErrNotExist)
}

// erase cannot touch a later keeper's files, since each keeper gets a new folder.
func (f folder) erase() {
	for _, name := range []string{recordName, pidName, socketName} {
		_ = f.root.Remove(name) // The next host removes what is left.
	}
}

// listen makes a new folder at path, and returns the socket that listens in it.
func listen(path string) (f folder, socket *os.File, err error) {
	if err := os.RemoveAll(path); err != nil {
		return folder{}, nil, err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return folder{}, nil, err
	}
	if f, err = openFolder(path); err != nil {
		return folder{}, nil, err
	}
	err = f.withAddress(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		socket, err = listener.File()
		return err
	})
	if err != nil {
		f.close()
		return folder{}, nil, err
	}
	return f, socket, nil
}

// dial connects to the keeper of r, and shows it the token.
func (f folder) dial(r record) (*conn, error) {
	var socket *net.UnixConn
	err := f.withAddress(func(address *net.UnixAddr) (err error) {
		socket, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := socket.Write([]byte(r.Token)); err != nil {
		socket.Close()
		return nil, err
	}
	return newConn(socket), nil
}

// withAddress calls use with an address for the socket. An address has room for only
// about 100 bytes, which the folder's own path may exceed.
func (f folder) withAddress(use func(*net.UnixAddr) error) error {
	short, release, err := shortPath(f.root)
	if err != nil {
		return err
	}
	defer release()
	return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(short, socketName)})
}

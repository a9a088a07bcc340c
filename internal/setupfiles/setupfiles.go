// Package setupfiles defines the files, in the plugin's state directory, through which nodefit-setup
// deals with the companion and the plugin. Each file has one writer, and is replaced as a whole.
//
// They are files and not calls, because each must stay in force while its writer is down or its reader restarts.
package setupfiles

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/statefile"
)

// File is the name of a file that holds a T.
type File[T any] string

// The files.
const (
	// DesiredFile goes from the companion to nodefit-setup.
	DesiredFile File[Desired] = "setup-desired.json"
	// StatusFile goes from nodefit-setup to the companion.
	StatusFile File[Status] = "setup-status.json"
	// RequestFile goes from nodefit-setup to the plugin.
	RequestFile File[Request] = "setup-request.json"
	// AnswerFile goes from the plugin to nodefit-setup.
	AnswerFile File[Answer] = "setup-answer.json"
)

// Version is one version of a HostSetup.
type Version struct {
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Desired lists all the HostSetups that select the node. A HostSetup that is not listed counts as deleted.
//
// Only a few nodes at a time may apply or undo a HostSetup. While the controller lets this node do so, the node has its "turn".
type Desired struct {
	Setups []Offer `json:"setups"`
	// Restore names the deleted HostSetups whose changes to the host this node may undo now.
	Restore []string `json:"restore,omitempty"`
}

// Offer is the newest version of a HostSetup.
type Offer struct {
	Version
	// Spec is as the API server stores it.
	Spec json.RawMessage `json:"spec,omitempty"`
	// Problem says why the companion cannot tell whether the HostSetup selects the node.
	Problem string `json:"problem,omitempty"`
	// Turn is true while this node may switch to this version. Until then, it keeps the version that it has.
	Turn bool `json:"turn,omitempty"`
}

// Status gives the state of each of the cluster's HostSetups on the node.
type Status struct {
	// Boot is the ID of the boot in which the status was written.
	Boot   string        `json:"boot"`
	Setups []SetupStatus `json:"setups"`
}

// SetupStatus is the state of one HostSetup.
type SetupStatus struct {
	Version
	State setup.State `json:"state"`
	// Leaving is true from when the HostSetup is deleted or no longer selects the node, until its changes are undone.
	Leaving  bool     `json:"leaving,omitempty"`
	Messages []string `json:"messages,omitempty"`
	// MaxConcurrent limits how many nodes undo the HostSetup at once. It is set only with Leaving, since the object may be gone then.
	MaxConcurrent setup.Concurrency `json:"maxConcurrent,omitempty"`
}

// Request asks the plugin to stop offering the devices of some PCI functions, which nodefit-setup is about to change, and to name the pods
// that hold them.
type Request struct {
	// ID is new whenever the functions change, so that an older answer is never taken for this request's.
	ID string `json:"id"`
	// Boot is the ID of the boot in which the request applies.
	Boot string `json:"boot"`
	// Functions maps a function's address to the HostSetup that is about to change it.
	Functions map[string]string `json:"functions,omitempty"`
}

// Answer says that the plugin has stopped offering the devices of a Request. They can gain no holder from then on.
type Answer struct {
	// Request is the ID of the Request that is answered.
	Request string `json:"request"`
	// Boot is the ID of the boot in which the plugin answered.
	Boot string `json:"boot"`
	// Holders describes the holders of each function that has any.
	Holders map[string][]string `json:"holders,omitempty"`
}

// Read returns the file's content, or nil if there is no such file.
func (f File[T]) Read(dir string) (*T, error) {
	data, err := statefile.Read[*T](f.path(dir))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err == nil && data == nil {
		return nil, errors.New(f.path(dir) + " has no data")
	}
	return data, err
}

// Write replaces the file, unless it has that content already.
func (f File[T]) Write(dir string, data T) error { return statefile.Write(f.path(dir), data) }

// Remove deletes the file, if it is there.
func (f File[T]) Remove(dir string) error {
	if _, err := os.Lstat(f.path(dir)); errors.Is(err, os.ErrNotExist) { // On a read-only mount, os.Remove fails even for a missing file.
		return nil
	}
	return os.Remove(f.path(dir))
}

func (f File[T]) path(dir string) string { return filepath.Join(dir, string(f)) }

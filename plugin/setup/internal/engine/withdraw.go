package engine

import (
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// A change such as a new driver destroys a PCI function's devices, so no pod may hold them or be given them meanwhile. nodefit-setup
// therefore writes a request file that names the functions. The plugin stops offering their devices, and then writes an answer file that
// names the pods which still hold them.

// requestSource names the request file in reports of problems.
const requestSource = "the request to the plugin"

// requestWithdrawal tells the plugin to stop offering the devices that the given changes, and those under way, destroy or reset.
func (e *engine) requestWithdrawal(changes []hostplan.Change) {
	var due []hostplan.Change
	for _, c := range changes {
		if !c.Later { // A change that must follow another change disrupts nothing yet.
			due = append(due, c)
		}
	}
	for _, target := range slices.Sorted(maps.Keys(e.running)) {
		due = append(due, e.running[target].change)
	}
	functions := hostplan.Disrupted(due)
	// Keep the request only if its file is intact. If the file was lost, the plugin may have offered the devices since its last answer.
	onDisk, _ := setupfiles.RequestFile.Read(e.options.StateDir)
	isIntact := onDisk != nil && onDisk.ID == e.request.ID
	if isIntact && maps.Equal(onDisk.Functions, functions) {
		return
	}
	e.request = setupfiles.Request{ID: rand.Text(), Boot: e.stored.BootID, Functions: functions}
	e.noteWrite(requestSource, setupfiles.RequestFile.Write(e.options.StateDir, e.request))
}

// answer returns the plugin's answer to the present request, or nil.
func (e *engine) answer() *setupfiles.Answer {
	answer, err := setupfiles.AnswerFile.Read(e.options.StateDir)
	e.setProblem("the plugin's answer", err)
	if answer != nil && answer.Request == e.request.ID {
		return answer
	}
	filesFail := err != nil || e.problems[requestSource] != ""
	isBootCommand := e.options.Boot // "nodefit-setup boot" applies the HostSetups once, and exits.
	if !isBootCommand || filesFail {
		return nil
	}
	// The boot command needs no answer if the plugin has not run yet. Until the plugin runs, the kubelet starts no container with a
	// device, and a plugin that starts now finds the request.
	hasAnsweredSinceBoot := answer != nil && answer.Boot == e.stored.BootID
	if !hasAnsweredSinceBoot && !mayBeListening(state.Socket(e.options.StateDir)) {
		return &setupfiles.Answer{} // This stands for an answer with no holders.
	}
	return nil
}

// mayBeListening reports whether a program may listen on a Unix socket. When in doubt, it reports true.
func mayBeListening(socket string) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return true
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.Connect(fd, &unix.SockaddrUnix{Name: socket})
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ECONNREFUSED)
}

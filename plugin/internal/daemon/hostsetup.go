package daemon

import (
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// Before nodefit-setup changes a PCI function, it writes a request file that names the function. The plugin stops offering the
// function's devices, and writes an answer file that names their holders.

// These name the two files in the node's list of problems.
const (
	requestSource = "nodefit-setup's request"
	answerSource  = "the answer to nodefit-setup"
)

// requestWatch returns the files to watch, so that a sync follows when nodefit-setup makes a request or the answer is removed.
func (d *daemon) requestWatch() fswatch.Dir {
	return fswatch.Dir{Path: d.options.StateDir, Names: []string{string(setupfiles.RequestFile), string(setupfiles.AnswerFile)}}
}

// changingFunctions reads the request. It maps the address of each requested PCI function to the name of the HostSetup that is about to
// change it. Every sync reads the request, so a plugin that restarts in the middle of a change never offers those functions' devices.
func (d *daemon) changingFunctions() map[string]string {
	request, err := setupfiles.RequestFile.Read(d.options.StateDir)
	d.setProblem(requestSource, err)
	if err == nil { // Otherwise the previous request stays in force.
		d.setupRequest = request
	}
	if d.setupRequest == nil || d.setupRequest.Boot != d.boot { // A request from before a reboot no longer counts.
		return nil
	}
	return d.setupRequest.Functions
}

// answerSetup writes the answer. holders maps the address of each requested function to the names of its holders.
// Call answerSetup only once those functions' devices are refused to new containers.
func (d *daemon) answerSetup(holders map[string][]string) (err error) {
	if d.setupRequest != nil {
		err = setupfiles.AnswerFile.Write(d.options.StateDir, setupfiles.Answer{Request: d.setupRequest.ID, Boot: d.boot, Holders: holders})
	}
	d.setProblem(answerSource, err)
	return err
}

package daemon

import (
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

const (
	requestSource = "nodefit-setup's request"
	answerSource  = "the answer to nodefit-setup"
)

// requestWatch fires when nodefit-setup makes a request, or the answer is removed.
func (d *daemon) requestWatch() fswatch.Dir {
	return fswatch.Dir{Path: d.StateDir, Names: []string{string(setupfiles.RequestFile), string(setupfiles.AnswerFile)}}
}

// changingFunctions reads nodefit-setup's request, and returns the PCI functions whose devices may not be offered.
// Every sync reads the request, so a plugin that restarts in the middle of a change never offers those devices.
func (d *daemon) changingFunctions() map[string]string {
	request, err := setupfiles.RequestFile.Read(d.StateDir)
	d.setProblem(requestSource, err)
	if err == nil {
		d.request = request
	}
	if d.request == nil || d.request.Boot != d.boot {
		return nil
	}
	return d.request.Functions
}

// answerSetup tells nodefit-setup who holds the functions that it asked about. Call it only once their devices are refused to new containers.
func (d *daemon) answerSetup(holders map[string][]string) (err error) {
	if d.request != nil {
		err = setupfiles.AnswerFile.Write(d.StateDir, setupfiles.Answer{Request: d.request.ID, Boot: d.boot, Holders: holders})
	}
	d.setProblem(answerSource, err)
	return err
}

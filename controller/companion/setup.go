package companion

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/companion/internal/policy"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
	"github.com/nodefit/nodefit/controller/internal/mirror"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// nodefit-setup, which applies HostSetups to the host, has no API token, so the companion speaks for it through files in the state
// directory. The companion writes the HostSetups that select the node to one file, and reads nodefit-setup's status from another.
// nodefit-setup runs only on Nodes that the controller has labelled nodefit.io/setup=true.

// setupRetry is how soon to try again after a file of nodefit-setup's could not be read or written.
const setupRetry = 5 * time.Second

var hostSetups = v1alpha1.GroupVersion.WithResource("hostsetups")

// setupParts connect nodefit-setup to the API server.
type setupParts struct {
	client   dynamic.ResourceInterface
	stateDir string
	// status is what nodefit-setup last wrote, and goes into the NodeDevices. It is nil until the first attempt to read the file.
	status latest.Value[*report.Setups]
	// problem is the last error that was logged.
	problem string
}

// relaySetups watches HostSetups and nodefit-setup's status until ctx ends. It does so only while the Node has the setup label, so that
// other nodes pay nothing.
func (c *companion) relaySetups(ctx context.Context) {
	for ctx.Err() == nil {
		// Read the status even without the label: if it still lists a HostSetup, the controller puts the label back.
		c.noteSetupProblem(c.readSetupStatus())
		if c.awaitSetupLabel(ctx) {
			c.relaySetupsWhileWanted(ctx)
		}
	}
}

// awaitSetupLabel returns true once the Node has the label, or false when ctx ends.
func (c *companion) awaitSetupLabel(ctx context.Context) bool {
	for {
		node, changed := c.node()
		if runsSetup(node) {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
		}
	}
}

// runsSetup reports whether a Node has the label that runs nodefit-setup. It is false while the Node is unknown.
func runsSetup(node *metav1.PartialObjectMetadata) bool {
	return node != nil && node.Labels[v1alpha1.SetupLabel] == "true"
}

// relaySetupsWhileWanted passes HostSetups to nodefit-setup, and its status back, until the Node loses the label or ctx ends.
func (c *companion) relaySetupsWhileWanted(ctx context.Context) {
	setups := mirror.New("HostSetup", &unstructured.Unstructured{}, c.setup.client, fields.Everything())
	files := fswatch.New(fswatch.Options{Log: c.log}, fswatch.Dir{Path: c.setup.stateDir, Names: []string{
		string(setupfiles.DesiredFile), string(setupfiles.StatusFile), string(setupfiles.AnswerFile),
	}})
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { setups.Run(ctx) })
	running.Go(func() { files.Run(ctx) })

	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		if !runsSetup(node) {
			// Remove the file of desired setups, which would go stale. With no file, nodefit-setup keeps what it has.
			c.noteSetupProblem(setupfiles.DesiredFile.Remove(c.setup.stateDir))
			return
		}
		snapshot, setupsChanged := setups.Get()
		err := c.readSetupStatus()
		if snapshot != nil { // It is nil until the HostSetups have been listed.
			err = errors.Join(err, c.writeDesiredSetups(node, snapshot.ByName))
		}
		c.noteSetupProblem(err)
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(setupRetry)
		}
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-setupsChanged:
		case <-files.Changed():
		case <-retry:
		}
	}
}

// writeDesiredSetups tells nodefit-setup which HostSetups select the node, and which it may undo now of those that no longer do.
func (c *companion) writeDesiredSetups(node *metav1.PartialObjectMetadata, setups map[string]*unstructured.Unstructured) error {
	last, _ := setupfiles.DesiredFile.Read(c.setup.stateDir) // If it cannot be read, it is replaced.
	desired := policy.SelectSetups(setups, c.nodeName, labels.Set(node.Labels), last)
	// The controller names the HostSetups to undo in an annotation of the Node.
	desired.Restore = strings.Fields(node.Annotations[v1alpha1.RestoreAnnotation])
	return setupfiles.DesiredFile.Write(c.setup.stateDir, desired)
}

// readSetupStatus updates c.setup.status from nodefit-setup's files, even if it returns an error.
func (c *companion) readSetupStatus() error {
	status, err := setupfiles.StatusFile.Read(c.setup.stateDir)
	// The plugin's answer to nodefit-setup has a boot ID too. If the two IDs differ, the status may date from before a reboot.
	answer, _ := setupfiles.AnswerFile.Read(c.setup.stateDir)
	c.setup.status.Set(report.SetupsOf(status, answer))
	return err
}

// noteSetupProblem logs an error, unless it repeats the last one. err may be nil.
func (c *companion) noteSetupProblem(err error) {
	if err == nil {
		c.setup.problem = ""
	} else if err.Error() != c.setup.problem {
		c.setup.problem = err.Error()
		c.log.Error("cannot reach nodefit-setup through its files", "error", err)
	}
}

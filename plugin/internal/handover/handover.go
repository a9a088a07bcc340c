package handover

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// Writer writes the files through which containers get their devices: CDI specs, and in the state directory symlinks to device files and
// the files that containers mount. Only [Writer.Deliver] and [Writer.HostPath] may be called while another method runs.
type Writer struct {
	Plugin ledger.Plugin
	// CDIDir is where the runtime looks for specs. It is made when it is first needed.
	CDIDir string
	Root   host.Root
	// MakeNode makes a device file that any user may open. Under --live=false the plugin makes none, and MakeNode is nil.
	MakeNode func(path string, number host.Number) error
	// PID is the ID of the plugin's process on the host, or empty if that is unknown. Named claims' specs work only while it exists.
	PID string

	// linked remembers the links that the last sync left in place, by resource.
	linked map[string]*linkSet
}

// Input is what a sync hands over.
type Input struct {
	Resources []device.Resource
	// Deliveries are the holders, each with the files that its containers should have.
	Deliveries []ledger.Delivery
	// KubeletClaims are the claims in the kubelet's checkpoint, by UID.
	KubeletClaims map[string]checkpoint.Claim
	// UncheckedPods maps a claim's UID to its new pods: those that have got the claim since the plugin last read it from the API server.
	// The scheduler may have allocated other devices for those pods.
	UncheckedPods map[string][]string
	// OwnNodes makes each symlink lead to a device file from [Writer.MakeNode], unless every user may open the host's own file. The runtime
	// copies that file's mode into the container, so a container that is not root can then open its device.
	OwnNodes bool
	// IsNew reports whether a holder was made after the sync began, so that Deliveries lacks it. A token is a holder's unique name.
	IsNew func(token string) bool
	// SaveErr is why the ledger could not be stored last time.
	SaveErr error
}

// Errors are the first failures in the state directory and in the CDI directory.
type Errors struct{ State, CDI error }

// Sync writes all the files, and removes those that nobody needs. If a device cannot be handed over, Sync blocks it in in.Resources, which
// keeps it from new containers.
func (w *Writer) Sync(in Input) (errs Errors) {
	files := fileSet{} // Each step adds the paths that it needs, and removeOthers removes the rest.
	errs.State = w.writeLinks(files, in.Resources, in.OwnNodes && w.MakeNode != nil)
	for i := range in.Deliveries {
		errs.State = cmp.Or(errs.State, w.writeMounted(files, &in.Deliveries[i], in.Deliveries))
	}
	errs.State = cmp.Or(errs.State, w.removeOthers(files, in.IsNew))
	if errs.State != nil {
		w.Forget() // This clears w.linked, so that the next sync checks every link again.
	}
	errs.CDI = w.syncSpecs(in.startable(), in.IsNew)
	return w.blockUndeliverable(in, errs)
}

// startable returns the deliveries that a container may start with. The others must have no CDI spec.
func (in *Input) startable() []ledger.Delivery {
	return slices.DeleteFunc(slices.Clone(in.Deliveries), func(d ledger.Delivery) bool {
		return d.Lacks != "" || // A device is gone, or the holder may not have it.
			d.Holder.Released || // The kubelet no longer lists the holder.
			in.mayBeOutdated(d.Holder) // The scheduler may have given its claim other devices.
	})
}

// blockUndeliverable keeps a resource from new containers if their files could not be written. A sync with no new holder may have written
// nothing, so blockUndeliverable tries a write in each directory that some resource needs. It returns errs with those failures added.
func (w *Writer) blockUndeliverable(in Input, errs Errors) Errors {
	probeCDI, probeState := sync.OnceValue(w.probeCDI), sync.OnceValue(w.probeState)
	for i := range in.Resources {
		r := &in.Resources[i]
		if r.UsesCDI() {
			errs.CDI = cmp.Or(errs.CDI, probeCDI())
			blockOnError(r, "its CDI spec cannot be written", errs.CDI)
		} else {
			blockPartial(r) // Without CDI, the runtime hands a directory over whole, even if some files in it are another policy's.
		}
		// With DRA or udev, each new holder needs files of its own in the state directory. Only a failed probe or an unsaved ledger blocks
		// the resource, since errs.State may be about one link of some other device.
		if r.IsDRA() || r.Policy.Spec.Udev {
			errs.State = cmp.Or(errs.State, probeState())
			blockOnError(r, "the plugin's state directory cannot be written", cmp.Or(probeState(), in.SaveErr))
		}
	}
	return errs
}

// Deliver writes the files of new holders, which are one allocation or all the requests of one claim.
func (w *Writer) Deliver(deliveries ...ledger.Delivery) error {
	for i := range deliveries {
		if err := w.writeMounted(fileSet{}, &deliveries[i], deliveries); err != nil {
			return err
		}
	}
	return w.writeSpecs(deliveries)
}

// writeSpecs writes the CDI specs of some holders, and stops at the first error.
func (w *Writer) writeSpecs(deliveries []ledger.Delivery) error {
	for name, spec := range w.specsOf(deliveries) {
		if err := w.writeSpec(name, spec); err != nil {
			return err
		}
	}
	return nil
}

// blockOnError keeps a resource from new containers if err is not nil.
func blockOnError(r *device.Resource, reason string, err error) {
	if err != nil {
		r.Block(reason + ": " + err.Error())
	}
}

func (w *Writer) probeState() error {
	if err := w.makeDirs(w.path()); err != nil {
		return err
	}
	return tryWrite(w.path(probeName))
}

// probeCDI puts the marker file in place, and tries a write in the CDI directory.
func (w *Writer) probeCDI() error {
	if err := statefile.Replace(w.specPath(markerName), nil, 0o644); err != nil {
		return err
	}
	return tryWrite(w.specPath(probeName))
}

const (
	probeName = ".probe"
	// markerName is an empty file in the CDI directory. The plugin watches it, to learn when somebody has emptied that directory.
	markerName = "marker"
	// draName is a file in the CDI directory that says that DRA has been served. That directory is in /run, so a reboot removes it.
	draName = "dra"
)

func tryWrite(path string) error {
	err := os.WriteFile(path, []byte{0}, 0o600)
	_ = os.Remove(path) // If this fails, the next attempt overwrites it.
	return err
}

// Watch returns the files whose removal calls for a sync.
func (w *Writer) Watch() fswatch.Dir {
	return fswatch.Dir{Path: w.CDIDir, Names: []string{filepath.Base(w.specPath(markerName))}}
}

// HasServedDRA reports whether [Writer.MarkDRA] has been called since the host booted.
func (w *Writer) HasServedDRA() bool {
	_, err := os.Lstat(w.specPath(draName))
	return err == nil
}

// MarkDRA records that the node serves DRA. Later runs of the plugin must then register the driver even with no DRA policy, or pods that
// have claims could not be deleted.
func (w *Writer) MarkDRA() error { return statefile.Replace(w.specPath(draName), nil, 0o644) }

func (w *Writer) path(elements ...string) string {
	return filepath.Join(w.Plugin.StateDir, filepath.Join(elements...))
}

// fileSet lists the paths that are needed in the Writer's parts of the state directory. Any other path there is removed.
type fileSet map[string]keeping

type keeping int

const (
	// kept is a needed path. If it is a directory, what is in it stays only if it is listed too.
	kept keeping = iota + 1
	// keptWithContents is a directory that stays with all that is in it. It is not searched for files to remove.
	keptWithContents
)

// keep adds a path, and the directories above it. It stops at the root, or at a directory that has been added before.
func (s fileSet) keep(path string) {
	for ; s[path] != kept && path != filepath.Dir(path); path = filepath.Dir(path) {
		s[path] = kept
	}
}

// keepWithContents adds a directory with all that is in it.
func (s fileSet) keepWithContents(dir string) {
	s.keep(filepath.Dir(dir))
	s[dir] = keptWithContents
}

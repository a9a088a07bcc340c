package daemon

import (
	"slices"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// previewSetups adds to the answer the steps that nodefit-setup would take for an edit of HostSetups, and what it would refuse. The
// plugin plans in nodefit-setup's place, since nodefit-setup runs only where a HostSetup has been applied.
//
// The edit's Selected are the applied HostSetups that select this node, and its Dropped name those that the node would no longer have.
// allowModules lists the kernel modules that may be loaded. It counts only if nodefit-setup is not on the node, with a list of its own.
func (d *daemon) previewSetups(edit *nodefitv1.Edit, allowModules []string, answer *nodefitv1.PreviewResponse) error {
	if len(edit.GetSelected())+len(edit.GetDropped()) == 0 {
		return nil
	}
	// The baseline is what nodefit-setup works from now, such as the HostSetups that the node has.
	baseline, err := hostplan.ReadBaseline(d.options.StateDir, d.boot)
	if err != nil {
		return err
	}
	if len(baseline.Setups) == 0 { // nodefit-setup has left the node, or has never been here.
		baseline.AllowModules = allowModules
	}
	edited := decodeSetups(edit, baseline.Files, answer)

	// Plan twice on a fresh view of the host: without the edit, and with it.
	d.inventory.Invalidate(host.ChangeAll)
	view := d.newView()
	before := hostplan.For(view, baseline.Input(nil, nil)) // Nothing is edited or dropped.
	after := hostplan.For(view, baseline.Input(edited, edit.GetDropped()))

	changes := changesOf(edit, before.Changes, after.Changes)
	// Find the pods that each change would have to wait for, by the address of the PCI function that they hold. For that,
	// run a sync's decision on the policies that are served now, as if the functions that the changes disrupt were about to change.
	holdersByFunction := d.decide(d.serving, view, hostplan.Disrupted(changes)).ChangingHolders
	for _, c := range changes {
		answer.Steps = append(answer.Steps, &nodefitv1.SetupStep{
			Setups: c.Setups, Change: text.Printable(c.String()), WaitsFor: text.Printable(c.WaitsFor(holdersByFunction)),
		})
	}
	for _, f := range after.Findings {
		message := "HostSetup " + f.Setup + ": " + f.Text
		predatesEdit := slices.Contains(before.Findings, f)
		switch {
		case predatesEdit && !isNamed(edit, f.Setup): // Skip an old finding about a HostSetup that the edit does not touch.
		case f.Kind == hostplan.Protected || f.Kind == hostplan.Refused: // Protected is a refusal to touch what the host depends on.
			addRefusal(answer, message, predatesEdit) // A refusal that predates the edit becomes only a note.
		default:
			addNote(answer, message)
		}
	}
	return nil
}

// decodeSetups returns the valid HostSetups of an edit, and refuses the others. files maps the name of each setup that comes from a file on
// the node to that file.
func decodeSetups(edit *nodefitv1.Edit, files map[string]string, answer *nodefitv1.PreviewResponse) (setups []hostplan.Setup) {
	for _, p := range edit.GetSelected() {
		s, err := hostplan.Decode(p.GetName(), p.GetSpec(), p.GetProblem())
		if file := files[p.GetName()]; err == nil && file != "" {
			err = hostplan.NameTaken(file)
		}
		if err != nil {
			addRefusal(answer, "HostSetup "+p.GetName()+": "+err.Error(), false) // The refusal does not predate the edit.
			continue
		}
		setups = append(setups, s)
	}
	return setups
}

// changesOf returns the changes that are due after an edit. It leaves out those that were already due for HostSetups outside the edit.
func changesOf(edit *nodefitv1.Edit, before, after []hostplan.Change) (changes []hostplan.Change) {
	for _, c := range after {
		isEdited := slices.ContainsFunc(c.Setups, func(name string) bool { return isNamed(edit, name) })
		wasDue := slices.ContainsFunc(before, func(due hostplan.Change) bool { return due.Key() == c.Key() })
		if isEdited || !wasDue {
			changes = append(changes, c)
		}
	}
	return changes
}

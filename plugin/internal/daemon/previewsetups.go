package daemon

import (
	"slices"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// previewSetups plans as nodefit-setup would. That program cannot answer itself, since it runs only where a HostSetup has been applied.
func (d *daemon) previewSetups(edit *nodefitv1.Edit, allowModules []string, answer *nodefitv1.PreviewResponse) error {
	if len(edit.GetSelected())+len(edit.GetDropped()) == 0 {
		return nil
	}
	baseline, err := hostplan.ReadBaseline(d.StateDir, d.boot)
	if err != nil {
		return err
	}
	if len(baseline.Setups) == 0 { // nodefit-setup has left the node, or has never been here.
		baseline.AllowModules = allowModules
	}
	var edited []hostplan.Setup
	for _, p := range edit.GetSelected() {
		s, err := hostplan.Decode(p.GetName(), p.GetSpec(), p.GetProblem())
		if file := baseline.Files[p.GetName()]; err == nil && file != "" {
			err = hostplan.NameTaken(file)
		}
		if err != nil {
			addRefusal(answer, "HostSetup "+p.GetName()+": "+err.Error(), false)
			continue
		}
		edited = append(edited, s)
	}

	d.inventory.Invalidate(host.ChangeAll)
	view := d.newView()
	before, after := hostplan.For(view, baseline.Input(nil, nil)), hostplan.For(view, baseline.Input(edited, edit.GetDropped()))

	named := func(name string) bool { return isNamed(edit, name) }
	changes := slices.DeleteFunc(after.Changes, func(c hostplan.Change) bool { // Other HostSetups may have changes due already.
		return !slices.ContainsFunc(c.Setups, named) && slices.ContainsFunc(before.Changes, func(due hostplan.Change) bool { return due.Key() == c.Key() })
	})
	held := d.decide(d.serving, view, hostplan.Disrupted(changes)).ChangingHolders
	for _, c := range changes {
		answer.Steps = append(answer.Steps, &nodefitv1.SetupStep{Setups: c.Setups, Change: text.Printable(c.String()), WaitsFor: text.Printable(c.WaitsFor(held))})
	}
	for _, f := range after.Findings {
		switch message, stands := "HostSetup "+f.Setup+": "+f.Text, slices.Contains(before.Findings, f); {
		case stands && !named(f.Setup):
		case f.Kind == hostplan.Protected || f.Kind == hostplan.Refused:
			addRefusal(answer, message, stands)
		default:
			addNote(answer, message)
		}
	}
	return nil
}

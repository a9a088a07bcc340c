package daemon

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// previewer says what an edit, which applies or deletes some DevicePolicies or HostSetups, would do on this node. It decides as a sync
// does, and then neither stores nor serves the outcome.
//
// An Edit has two lists. Selected has the applied objects that select this node. Dropped has the names of the objects that the node would
// no longer have.
type previewer struct {
	nodefitv1.UnimplementedPreviewServiceServer
	daemon *daemon
}

func (p previewer) Preview(ctx context.Context, request *nodefitv1.PreviewRequest) (*nodefitv1.PreviewResponse, error) {
	var answer nodefitv1.PreviewResponse
	var failure error
	err := p.daemon.call(ctx, func() { // This runs on the main loop.
		p.daemon.sync(host.ChangeBuses) // Hardware that has just come or gone must not look like an effect of the edit.
		p.daemon.previewPolicies(request.GetPolicies(), &answer)
		failure = p.daemon.previewSetups(request.GetSetups(), request.GetAllowModules(), &answer)
	})
	if err != nil {
		return nil, err
	}
	return &answer, failure
}

// previewPolicies adds to the answer how an edit of DevicePolicies would change the node's refusals and resources. d.serving,
// d.refusals and d.outcome are what the last sync decided, before the edit. A resource is Withdrawn if no policy serves it any more, and
// it is listed only because containers still hold its devices.
func (d *daemon) previewPolicies(edit *nodefitv1.Edit, answer *nodefitv1.PreviewResponse) {
	view := d.newView()
	inputs := slices.Concat(d.fromFiles, editInputs(d.fromCluster, edit))
	serving, refusals := catalog.Choose(d.serving, inputs, catalog.OnMachine(view))
	resources := d.decide(serving, view, d.changingFunctions()).Resources
	refusals = append(refusals, d.refusalsForCDI(serving)...)
	for _, r := range refusals {
		predatesEdit := slices.Contains(d.refusals, r)
		isEdited := r.File == "" && isNamed(edit, r.Policy) // An edit never touches a policy from a file on the node.
		if isEdited || !predatesEdit {
			addRefusal(answer, "DevicePolicy "+r.Policy+": "+r.Reason, predatesEdit)
		}
	}
	for i := range d.outcome.Resources {
		was := &d.outcome.Resources[i]
		isRemoved := !was.Withdrawn && servedResource(resources, was.Name) == nil
		if isRemoved {
			answer.Removed = append(answer.Removed, was.Name)
		}
	}
	for i := range resources {
		if !resources[i].Withdrawn {
			d.previewResource(&resources[i], edit, answer)
		}
	}
}

// previewResource adds a resource to the answer if the edit would create or change it. It also adds the resource's new notes, or all
// its notes if its own policy is edited.
func (d *daemon) previewResource(r *device.Resource, edit *nodefitv1.Edit, answer *nodefitv1.PreviewResponse) {
	was := servedResource(d.outcome.Resources, r.Name)
	message := resourceMessage(r, d.outcome.Reports)
	if was == nil || !proto.Equal(message, resourceMessage(was, d.outcome.Reports)) {
		answer.Resources = append(answer.Resources, message)
	}
	isEdited := r.Policy.File == "" && isNamed(edit, r.Policy.Name)
	if isEdited && len(r.Devices) == 0 && len(r.Notes) == 0 {
		addNote(answer, "DevicePolicy "+r.Policy.Name+" finds no device")
	}
	for _, note := range r.Notes {
		isNew := was == nil || !slices.Contains(was.Notes, note)
		if isEdited || isNew {
			addNote(answer, "DevicePolicy "+r.Policy.Name+": "+note)
		}
	}
}

// editInputs returns the cluster's policies after an edit. Each keeps its generation and its age, so that applying a policy unchanged makes
// no difference.
func editInputs(current []catalog.Input, edit *nodefitv1.Edit) (next []catalog.Input) {
	currentByName := map[string]device.Policy{}
	for _, input := range current {
		currentByName[input.Name] = input.Policy
		if !isNamed(edit, input.Name) {
			next = append(next, input)
		}
	}
	for _, p := range edit.GetSelected() {
		was, exists := currentByName[p.GetName()]
		input := catalog.FromCluster(p.GetName(), was.Generation, p.GetSpec(), p.GetProblem())
		input.Created = was.Created
		if !exists {
			input.Created = time.Now().Unix()
		}
		next = append(next, input)
	}
	return next
}

// servedResource returns the resource with a name, or nil if there is none or it is withdrawn.
func servedResource(resources []device.Resource, name string) *device.Resource {
	if r := device.FindResource(resources, name); r != nil && !r.Withdrawn {
		return r
	}
	return nil
}

// isNamed reports whether an edit applies or drops the object with a name.
func isNamed(edit *nodefitv1.Edit, name string) bool {
	for _, applied := range edit.GetSelected() {
		if applied.GetName() == name {
			return true
		}
	}
	return slices.Contains(edit.GetDropped(), name)
}

// addRefusal adds a refusal to the answer. A refusal that the node had before the edit is added only as a note.
func addRefusal(answer *nodefitv1.PreviewResponse, message string, predatesEdit bool) {
	if predatesEdit {
		addNote(answer, "refused already: "+message)
	} else {
		answer.Refusals = append(answer.Refusals, text.Printable(message))
	}
}

func addNote(answer *nodefitv1.PreviewResponse, message string) {
	answer.Notes = append(answer.Notes, text.Printable(message))
}

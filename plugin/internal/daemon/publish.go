package daemon

import (
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/dra"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// This file turns the outcome of a sync into the messages of the plugin's API. The companion watches those, and writes them to the node's
// NodeFeature, NodeDevices and ResourceSlices.

func (d *daemon) publishFeatures() {
	message := &nodefitv1.WatchFeaturesResponse{
		Flags: map[string]*nodefitv1.Flags{}, Attributes: map[string]*nodefitv1.Attributes{},
		Instances: map[string]*nodefitv1.Instances{}, Labels: d.scanner.Labels(),
	}
	for name, feature := range d.scanner.Features() {
		if feature.Flags != nil {
			message.Flags[name] = &nodefitv1.Flags{Elements: feature.Flags}
		}
		if feature.Attributes != nil {
			message.Attributes[name] = &nodefitv1.Attributes{Elements: feature.Attributes}
		}
		if feature.Instances != nil {
			instances := &nodefitv1.Instances{}
			for _, attributes := range feature.Instances {
				instances.Elements = append(instances.Elements, &nodefitv1.Attributes{Elements: attributes})
			}
			message.Instances[name] = instances
		}
	}
	publish(&d.api.features, message)
}

// allProblems returns the daemon's own problems, and those of the feature sources.
func (d *daemon) allProblems() map[string]string {
	problems := maps.Clone(d.problems)
	maps.Copy(problems, d.scanner.Failures())
	return problems
}

// publishDevices sends the node's report, and the counters, to those who watch them.
func (d *daemon) publishDevices() {
	registrations := d.registrations() // how each resource, and the DRA driver, stands with the kubelet
	report := nodefitv1.WatchDevicesResponse{
		DraDriver:    d.servesDRA,
		HoldersKnown: d.evidence.runtime.Current, // The container runtime is answering.
		Revision:     nodefitv1.Revision,
		Hardware:     d.hardware.messages,
	}
	for i := range d.outcome.Resources {
		resource := &d.outcome.Resources[i]
		message := resourceMessage(resource, d.outcome.Reports)
		message.Registered = registrations.isRegistered(message)
		addWaiting(message, resource.Restrictions, registrations.driver.Waiting)
		if resource.Withdrawn {
			report.Withdrawn = append(report.Withdrawn, message)
		} else {
			report.Resources = append(report.Resources, message)
		}
	}
	for _, r := range d.refusals {
		report.Refusals = append(report.Refusals, &nodefitv1.Refusal{
			Policy: text.Printable(r.Policy), Generation: r.Generation, File: text.Printable(r.File), Reason: r.Reason,
		})
	}
	problems := d.allProblems()
	registrations.addProblems(problems, d.outcome.Resources)
	for _, source := range slices.Sorted(maps.Keys(problems)) {
		report.Problems = append(report.Problems, &nodefitv1.Problem{Source: text.Printable(source), Reason: text.Printable(problems[source])})
	}
	publish(&d.api.devices, &report)
	publish(&d.api.counters, registrations.counters(d.outcome.Resources))
}

// resourceMessage converts a resource. usage has what the ledger knows of each device, such as its holders.
func resourceMessage(r *device.Resource, usage map[device.Ref]*ledger.Report) *nodefitv1.Resource {
	// A withdrawn resource has lost its policy, which said whether to serve it through DRA. It is listed only because it is still held,
	// so its holders tell: it counts as DRA if none of them came through the device-plugin API.
	onlyClaimsRemain := r.Withdrawn && !r.HasPluginHolders
	hasVendorCDI := slices.ContainsFunc(r.Devices, func(d device.Device) bool { return d.VendorCDI != "" })
	message := &nodefitv1.Resource{
		Name: r.Name, Policy: r.Policy.Name, Generation: r.Policy.Generation, File: text.Printable(r.Policy.File),
		ReplacePods: r.Policy.Spec.ReplacesPods(),
		Pack:        r.Policy.Spec.Allocation == policy.Pack,
		Dra:         r.IsDRA() || onlyClaimsRemain,
		Cdi:         r.UsesCDI() || hasVendorCDI,
	}
	for i := range r.Devices {
		converted := deviceMessage(&r.Devices[i])
		if found := usage[device.Ref{Resource: r.Name, ID: converted.GetId()}]; found != nil {
			converted.Conflict, converted.ReassignedTo = found.Conflict, text.Printable(found.ReassignedTo)
			addHolders(converted, found)
		}
		message.Devices = append(message.Devices, converted)
	}
	for _, note := range r.Notes {
		message.Notes = append(message.Notes, text.Printable(note))
	}
	return message
}

func deviceMessage(d *device.Device) *nodefitv1.Device {
	message := &nodefitv1.Device{
		Id: d.ID, Name: d.Name, Hardware: d.Hardware, Shares: int32(d.Shares),
		Healthy: d.Healthy(), Reason: text.Printable(d.Reason), Cordoned: d.Cordoned, Gone: d.Gone, Losses: d.Losses,
		// An unset time is negative in Unix seconds, and is sent as 0.
		LostAt: max(0, d.LastAbsence.From.Unix()), AppearedAt: max(0, d.LastAbsence.Until.Unix()),
	}
	for _, share := range d.Claimed {
		message.ClaimedShares = append(message.ClaimedShares, int32(share))
	}
	if a := d.Attributes; a.Texts != nil { // Only a device under DRA has attributes.
		message.Attributes = &nodefitv1.DeviceAttributes{Texts: a.Texts, Numbers: a.Numbers, SizeBytes: a.Bytes}
	}
	// A withheld share looks free to the API that serves the device, but is held, for example through the other API.
	for _, share := range slices.Sorted(maps.Keys(d.Withheld)) {
		message.WithheldShares = append(message.WithheldShares, int32(share))
	}
	for _, node := range d.NUMA {
		message.Numa = append(message.Numa, int32(node))
	}
	for _, file := range d.Files { // The API calls device files nodes.
		message.Nodes = append(message.Nodes, &nodefitv1.DeviceNode{
			HostPath: file.Path, ContainerPath: file.ContainerPath, Type: string(file.Type),
			Major: file.Major, Minor: file.Minor, Group: file.Group, Mode: file.Mode,
		})
	}
	return message
}

func addHolders(message *nodefitv1.Device, usage *ledger.Report) {
	for _, user := range usage.Users {
		message.Holders = append(message.Holders, &nodefitv1.Holder{
			Namespace: user.Pod.Namespace, Pod: user.Pod.Name, PodUid: user.Pod.UID, Container: user.Container, Claim: user.Claim,
			Shares: int32(user.Shares), Losses: user.Losses, BrokenReason: user.Broken, BrokenMessage: text.Printable(user.Why),
		})
	}
}

// addWaiting adds the pods whose claim the DRA driver has refused to prepare. Such a pod cannot start and holds nothing. It is listed as a
// broken holder of the device that it waits for, so that the node's report says why it is stuck.
//
// waiting shows each claim's last attempt, which may be out of date, so each cause is checked again. r must have its real holders already.
func addWaiting(r *nodefitv1.Resource, restrictions policy.Restrictions, waiting []dra.Waiting) {
	for _, claim := range waiting {
		for _, d := range r.GetDevices() {
			if claim.Device != (device.Ref{Resource: r.GetName(), ID: d.GetId()}) {
				continue
			}
			refusal := restrictions.Refusal(r.GetName(), claim.Namespace)
			switch {
			case claim.Forbidden && refusal != "": // The claim's namespace still may not use the resource.
				addHolders(d, ledger.ForbiddenReport(claim.Allocation, refusal))
			case d.GetGone() && len(d.GetHolders()) == 0: // The device is still gone. If it lists a holder already, the claim is left out.
				addHolders(d, ledger.NeverStartedReport(claim.Allocation, claim.Device))
			}
		}
	}
}

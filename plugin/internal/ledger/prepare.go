package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Prepare does the ledger's part of preparing a ResourceClaim, on the outcome of the last sync. It returns a copy of the ledger with a
// holder for each of the claim's requests, and for each holder a Delivery: the files that its containers get. boot is the host's boot ID.
//
// A claim that is prepared again keeps what it was given, whatever has become of its policy. Only after a reboot does it get the current
// policy's paths and variables.
func (o *Outcome) Prepare(a *Allocation, boot string, now time.Time) (Ledger, []Delivery, error) {
	current := *o // A copy, so that a refusal changes nothing.
	// A kubelet may unprepare a claim when one of its pods ends while another still runs. restored makes such a claim count as prepared
	// again. A renewal checks no namespace, so a claim that is forbidden by now must not be restored.
	if !o.forbids(a) {
		current.Ledger = o.Ledger.restored(a)
	}
	deliveries, err := current.grantOrRenew(a, boot, now)
	if err != nil {
		return o.Ledger, nil, err
	}
	// Replace the claim's earlier holders with those of the deliveries.
	next := current.Ledger
	next.Holders = slices.DeleteFunc(cloneHolders(next.Holders), func(h Holder) bool { return h.isPrepared(a.UID) })
	for _, d := range deliveries {
		for _, pod := range a.Pods {
			d.Holder.addPod(pod)
		}
		next.Holders = append(next.Holders, *d.Holder)
	}
	sortHolders(next.Holders)
	return next, deliveries, nil
}

// forbids reports whether a claim's namespace may not use one of its devices.
func (o *Outcome) forbids(a *Allocation) bool {
	return slices.ContainsFunc(o.Resources, func(r device.Resource) bool {
		return r.Restrictions.Refusal(r.Name, a.Namespace) != "" && a.HasDeviceOf(r.Name)
	})
}

// grantOrRenew chooses between a new grant, which follows the current policy, and a renewal of what the claim was given earlier.
func (o *Outcome) grantOrRenew(a *Allocation, boot string, now time.Time) ([]Delivery, error) {
	deliveries, err := o.grant(a, boot, now) // This is only a trial: it changes nothing.
	earlier := o.Ledger.Prepared(a.UID)
	if len(earlier) == 0 {
		return deliveries, err
	}
	if earlier[0].Claim.Boot == boot || // Its containers may still be running with what they were given.
		err != nil { // The current policy cannot grant it, but the claim still holds its devices.
		return o.renew(a, boot)
	}
	return deliveries, nil
}

// renew prepares a claim again with the devices that it already has. It fails if a delivery Lacks something, such as a device file.
//
// It also checks that the devices are present, in two cases. After a reboot, Lacks may not show a missing device: a network function may
// have no file. And if a delivery does lack something, a missing device gives the more specific error.
func (o *Outcome) renew(a *Allocation, boot string) (deliveries []Delivery, err error) {
	for _, prepared := range o.Ledger.Prepared(a.UID) {
		d := o.deliveryOf(prepared)
		h, claim := prepared.clone(), *prepared.Claim // Change only copies.
		needsPresence := claim.Boot != boot || d.Lacks != ""
		for _, held := range h.Devices { // A held device stays listed even when it is gone, so Find finds it.
			if found := device.Find(o.Resources, held.Ref); !found.Present() && needsPresence {
				return nil, GoneError{held.Ref, fmt.Errorf("device %s of %s %s", held.ID, held.Resource, found.Reason)}
			}
		}
		if d.Lacks != "" {
			return nil, errors.New(d.Lacks)
		}
		claim.Boot = boot
		h.Claim = &claim
		d.Holder = &h
		deliveries = append(deliveries, d)
	}
	return deliveries, nil
}

// deliveryOf returns a holder's delivery. A holder that was prepared after the sync has none yet, and gets its devices' current files.
func (o *Outcome) deliveryOf(h *Holder) Delivery {
	for _, d := range o.Deliveries {
		if d.Holder.key() == h.key() {
			return d
		}
	}
	delivery := Delivery{Holder: h}
	for _, held := range h.Devices {
		for _, file := range device.Find(o.Resources, held.Ref).Files {
			delivery.Files = append(delivery.Files, File{file, held.Ref, file.ContainerPath})
		}
	}
	return delivery
}

// grant makes a holder for each of an allocation's requests.
func (o *Outcome) grant(a *Allocation, boot string, now time.Time) (deliveries []Delivery, err error) {
	// Group the devices by request. Despite its name, a Claim describes only one request of the ResourceClaim.
	var claims []*Claim
	for _, d := range a.Devices {
		result, err := o.resultOf(a, d)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(claims, func(c *Claim) bool { return c.Request == d.Request })
		if i < 0 {
			i = len(claims)
			claims = append(claims, &Claim{
				UID: a.UID, Namespace: a.Namespace, Name: a.Name, PodClaimName: a.PodClaimName, Request: d.Request, Boot: boot,
			})
		}
		claims[i].Results = append(claims[i].Results, result)
	}
	for _, c := range claims {
		delivery := Delivery{Holder: &Holder{Token: newToken(now), Since: now.UTC(), Claim: c, CDI: true}}
		if err := delivery.Holder.valid(); err != nil {
			return nil, err
		}
		if err := delivery.grantResults(o.Resources); err != nil {
			return nil, err
		}
		deliveries = append(deliveries, delivery)
	}
	return deliveries, nil
}

// resultOf finds the device and the share behind a name in a ResourceSlice, and checks that the claim may have that share now.
func (o *Outcome) resultOf(a *Allocation, allocated Allocated) (Result, error) {
	i := slices.IndexFunc(o.Resources, func(r device.Resource) bool { return deviceid.IsPoolOf(allocated.Pool, r.Name) })
	if i < 0 {
		return Result{}, fmt.Errorf("no policy on this node serves the pool %s any more", allocated.Pool)
	}
	r := &o.Resources[i]
	// A name such as usb-0001-<hash>-2 has the device's ID, made into a DNS label, and the share's number.
	label, number := deviceid.SplitDRAName(allocated.Name)
	i = slices.IndexFunc(r.Devices, func(d device.Device) bool { return deviceid.Label(d.ID) == label })
	if i < 0 {
		return Result{}, fmt.Errorf("device %s of %s is gone", allocated.Name, r.Name)
	}
	d := &r.Devices[i]
	result := Result{Ref: device.Ref{Resource: r.Name, ID: d.ID}, Number: number, Pool: allocated.Pool, Attributes: d.Attributes}
	if refusal := r.Restrictions.Refusal(r.Name, a.Namespace); refusal != "" {
		return result, ForbiddenError{result.Ref, errors.New(refusal)}
	}
	switch rival := o.Ledger.rivalFor(a.UID, allocated); {
	case !r.IsDRA():
		return result, fmt.Errorf("%s is no longer served through DRA", r.Name)
	case d.Gone:
		return result, GoneError{result.Ref, fmt.Errorf("device %s of %s %s", d.ID, r.Name, d.Reason)}
	case rival != nil: // Another claim has been prepared with the same share.
		return result, HeldError{fmt.Errorf("device %s of %s is held by %s", d.ID, r.Name, rival)}
	case d.Blocked && !d.Unusable: // The device works, but is kept from new containers for now. grantResults refuses an unusable one.
		return result, HeldError{fmt.Errorf("device %s of %s %s", d.ID, r.Name, d.Reason)}
	case d.Withheld[number] != "": // The share has a holder that the scheduler does not know of.
		return result, HeldError{fmt.Errorf("device %s of %s is still held by %s", d.ID, r.Name, d.Withheld[number])}
	}
	return result, nil
}

// grantResults fills in what a request's containers get. A DeviceClass of the user's own may give it devices of several resources.
func (d *Delivery) grantResults(resources []device.Resource) error {
	c := d.Holder.Claim
	shares := map[string][]string{} // by resource
	for _, result := range c.Results {
		shares[result.Resource] = append(shares[result.Resource], deviceid.Share(result.ID, result.Number))
	}
	c.Env = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		grant, err := d.grant(device.FindResource(resources, name), shares[name])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		c.Mounts = append(c.Mounts, grant.Mounts...)
		c.VendorCDI = append(c.VendorCDI, grant.VendorCDI...)
		maps.Copy(c.Env, grant.Env)
	}
	return nil
}

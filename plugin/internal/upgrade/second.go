package upgrade

import (
	"maps"
	"path"
	"slices"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// Versions 0.1.0 and 0.2.0 had no ledger. They stored their devices in devices.json, and 0.2.0 stored its prepared claims in claims.json.
// This file describes those two formats, and converts them to a ledger.

// oldDevices is devices.json of versions 0.1.0 and 0.2.0: records by resource and ID. Their holders are in the kubelet's checkpoint.
type oldDevices map[string]map[string]oldRecord

// oldRecord is one device. Most of its fields become those of a [device.Record].
type oldRecord struct {
	// Policy is empty if 0.1.0 wrote the record.
	Policy      string             `json:"policy"`
	ReplacePods bool               `json:"replacePods"`
	Selection   string             `json:"selection"`
	Shares      int                `json:"shares"`
	NUMA        []int              `json:"numa"`
	Whole       []hardware.Key     `json:"whole"`
	Lead        hardware.Key       `json:"lead"`
	USBNames    []hardware.USBName `json:"usbNames"`
	Files       map[string]oldFile `json:"nodes"`
	IdleSince   time.Time          `json:"idleSince"`

	// Claims and USB are how 0.1.0 names the hardware, and [Source.addKeys] converts them. These are not ResourceClaims.
	Claims []string         `json:"claims"`
	USB    hardware.USBName `json:"usb"`
}

// oldFile is one device file. Its device number is needed only to find the hardware of a record that 0.1.0 wrote.
type oldFile struct {
	device.FileRecord
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
}

func (old oldDevices) valid() error { return old.convert().Valid() }

// convert returns a ledger that has the devices, and no holders yet.
func (old oldDevices) convert() (converted ledger.Ledger) {
	for resource, records := range old {
		for id, r := range records {
			record := device.Record{
				Policy: r.Policy, Recovery: policy.RecoveryNone, Selection: r.Selection, Shares: r.Shares, NUMA: r.NUMA,
				Whole: r.Whole, Lead: r.Lead, USBNames: r.USBNames, Files: map[string]device.FileRecord{},
			}
			if r.ReplacePods {
				record.Recovery = policy.RecoveryReplacePods
			}
			for name, file := range r.Files {
				file.Placement = placementOf(file.FileRecord)
				record.Files[name] = file.FileRecord
			}
			converted.Put(device.Ref{Resource: resource, ID: id}, ledger.Entry{Record: record, IdleSince: r.IdleSince})
		}
	}
	return converted
}

// placementOf returns a value of a policy's containerPath that would have put a file where it is. For /dev/ttyUSB0 that is "" if the
// container has it at the same path, "/dev/serial/" if at /dev/serial/ttyUSB0, and "/dev/stick" if at /dev/stick.
func placementOf(file device.FileRecord) string {
	switch {
	case file.ContainerPath == file.Name:
		return ""
	case path.Base(file.ContainerPath) == path.Base(file.Name):
		return path.Dir(file.ContainerPath) + "/"
	}
	return file.ContainerPath
}

// oldClaims is claims.json of version 0.2.0: claims by UID.
type oldClaims map[string]struct {
	Namespace    string       `json:"namespace"`
	Name         string       `json:"name"`
	PodClaimName string       `json:"podClaimName"`
	Pods         []ledger.Pod `json:"pods"`
	Boot         string       `json:"boot"`
	Requests     []oldRequest `json:"requests"`
}

type oldRequest struct {
	Name   string `json:"name"`
	Shares []struct {
		ledger.Result
		// Exclusive is true if the device had no other share when the claim got it.
		Exclusive bool `json:"exclusive"`
	} `json:"shares"`
	Files []struct {
		device.Ref
		// Record is the file's key in its device's [oldRecord.Files].
		Record        string `json:"record"`
		ContainerPath string `json:"containerPath"`
		Permissions   string `json:"permissions"`
	} `json:"files"`
	Mounts    []policy.Mount    `json:"mounts"`
	Env       map[string]string `json:"env"`
	VendorCDI []string          `json:"vendorCDI"`
}

// valid checks the claims on their own, without their devices' records.
func (old oldClaims) valid() error {
	return ledger.Ledger{Holders: old.convert(ledger.Ledger{})}.Valid()
}

// convert returns one holder for each request of each claim. converted is the ledger that has their devices' records.
func (old oldClaims) convert(converted ledger.Ledger) (holders []ledger.Holder) {
	for _, uid := range slices.Sorted(maps.Keys(old)) {
		c := old[uid]
		for i := range c.Pods {
			c.Pods[i].Namespace = c.Namespace
		}
		for _, r := range c.Requests {
			claim := &ledger.Claim{
				UID: uid, Namespace: c.Namespace, Name: c.Name, PodClaimName: c.PodClaimName, Request: r.Name, Boot: c.Boot,
				Mounts: r.Mounts, Env: r.Env, VendorCDI: r.VendorCDI,
			}
			for _, share := range r.Shares {
				claim.Results = append(claim.Results, share.Result)
			}
			holders = append(holders, ledger.Holder{Claim: claim, Pods: slices.Clone(c.Pods), CDI: true, Devices: r.holdings(converted)})
		}
	}
	return holders
}

// holdings returns one holding for each device of which the request has shares. A holding embeds a copy of its device's record from
// converted, and two fields of that copy, Shares and Files, are put back to what the request was given.
func (r *oldRequest) holdings(converted ledger.Ledger) (holdings []ledger.Holding) {
	for _, share := range r.Shares {
		// A further share of the same device joins that device's holding.
		if i := slices.IndexFunc(holdings, func(h ledger.Holding) bool { return h.Ref == share.Ref }); i >= 0 {
			holdings[i].Numbers = append(holdings[i].Numbers, share.Number)
			continue
		}
		held := ledger.Holding{Ref: share.Ref, Numbers: []int{share.Number}, Record: converted.Devices[share.Resource][share.ID].Record}
		// The ledger marks an exclusive holding by Shares == 1, whatever number of shares the device has now. A device without a record
		// must keep Shares == 0, which tells the ledger that only its ID is known.
		if share.Exclusive && held.Shares > 0 {
			held.Shares = 1
		}
		held.Files = r.grantedFiles(share.Ref, held.Files)
		holdings = append(holdings, held)
	}
	return holdings
}

// grantedFiles returns those of a device's files that the request was given, with the container path and permissions that it got.
func (r *oldRequest) grantedFiles(ref device.Ref, all map[string]device.FileRecord) map[string]device.FileRecord {
	files := map[string]device.FileRecord{}
	for _, granted := range r.Files {
		file, known := all[granted.Record]
		if !known || granted.Ref != ref {
			continue
		}
		if file.ContainerPath != granted.ContainerPath {
			file.Placement = granted.ContainerPath // The ledger works out the path from Placement again, so that must lead here too.
		}
		file.ContainerPath, file.Permissions = granted.ContainerPath, granted.Permissions
		files[granted.Record] = file
	}
	return files
}

package policy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/api/policy"
)

func faults(t *testing.T, name, specJSON string) string {
	t.Helper()
	var spec policy.Spec
	if err := json.Unmarshal([]byte(strings.ReplaceAll(specJSON, "'", `"`)), &spec); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(policy.Validate(name, &spec))
}

func TestValidateAcceptsEveryField(t *testing.T) {
	if got := faults(t, "a.b-c", `{'resourceName':'neonvm/K_v.m', 'shares':10000, 'allocation':'Pack', 'recovery':'ReplacePods',
		'nodeSelector':{'matchLabels':{'a/b':''}, 'matchExpressions':[{'key':'notnodefit.io/x','operator':'Exists'}]},
		'namespaces':['media','1-a'], 'env':{'a.b-c':'x'}, 'mounts':[{'hostPath':'/run/udev/data'}],
		'devices':[{'virtual':{}}, {'paths':[{'path':'/dev/tty[0-9]*','containerPath':'/x/','permissions':'mrw'}]},
		{'usb':{'vendors':['0x1A86','42'],'ports':['1-1.2'],'classes':['e'],'serials':['x']},'expose':['tty'],'containerPath':'/dev/z'},
		{'pci':{'classes':['0200'],'addresses':['3B:02.1'],'physicalFunctions':['ens1#0, 2-7','0000:3b:00.0'],'additionalInfo':{'*':{'a':'b'}}}}]}`); got != "[]" {
		t.Error(got)
	}
}

func TestValidateNamesTheField(t *testing.T) {
	entry := func(e string) string { return `{'devices':[` + e + `]}` }
	for spec, want := range map[string]string{
		`{}`:                                       "spec.devices: needs at least one entry",
		`{'resourceName':'fuse'}`:                  "spec.resourceName",
		`{'resourceName':'a.io/..'}`:               "spec.resourceName",
		`{'resourceName':'../a'}`:                  "spec.resourceName",
		`{'resourceName':'a.io/b/../../../c'}`:     "spec.resourceName",
		`{'mounts':[{'hostPath':'/dev/../etc'}]}`:  `spec.mounts[0].hostPath: "/dev/../etc" may not contain ..`,
		`{'mounts':[{'hostPath':'/dev/a\u001b'}]}`: `spec.mounts[0].hostPath: "/dev/a\x1b" has a control character`,
		`{'namespaces':[]}`:                        "spec.namespaces: is empty",
		`{'namespaces':['media','team-*']}`:        `spec.namespaces[1]: "team-*" is not the name of a namespace`,
		`{'namespaces':['a.b']}`:                   "spec.namespaces[0]",
		`{'shares':0}`:                             "spec.shares: is 0",
		`{'allocation':'spread'}`:                  `spec.allocation: "spread" is not one of ["Spread" "Pack" "All"]`,
		`{'env':{'A=B':''}}`:                       `spec.env: "A=B" is not a variable name`,
		`{'mounts':[{'hostPath':'/a'},{'hostPath':'/b','containerPath':'/a/'}]}`: "spec.mounts[1]: an earlier mount",
		`{'nodeSelector':{'matchLabels':{'device.nodefit.io/x':'true'}}}`:        "is under nodefit.io",
		`{'nodeSelector':{'matchExpressions':[{'key':'a','operator':'In'}]}}`:    "matchExpressions[0].values: In needs",
		entry(`{}`): "spec.devices[0]: needs exactly one",
		entry(`{'virtual':{},'paths':[{'path':'/dev/a'}]}`):             "spec.devices[0]: needs exactly one",
		entry(`{'virtual':{}},{'virtual':{}}`):                          "spec.devices[1].virtual",
		entry(`{'paths':[{'path':'dev/a'}]}`):                           "paths[0].path: \"dev/a\" is not an absolute path",
		entry(`{'paths':[{'path':'/dev/../etc'}]}`):                     "may not contain ..",
		entry(`{'paths':[{'path':'/dev/**'}]}`):                         "** is not supported",
		entry(`{'paths':[{'path':'/dev/a*[b'}]}`):                       "not a valid glob",
		entry(`{'paths':[{'path':'/dev/a','permissions':'rx'}]}`):       "paths[0].permissions",
		entry(`{'paths':[{'path':'/dev/a'}],'containerPath':'/b'}`):     "spec.devices[0].containerPath: applies only",
		entry(`{'usb':{}}`):                                             "would select every USB device",
		entry(`{'usb':{'vendors':['10c4:ea60']}}`):                      "usb.vendors[0]",
		entry(`{'usb':{'ports':['1.2']}}`):                              "usb.ports[0]",
		entry(`{'usb':{'ports':['1-2']},'expose':['/dev/tty']}`):        "expose[0]",
		entry(`{'usb':{'interfaces':[0]}}`):                             "would select every USB device",
		entry(`{'usb':{'ports':['1-2'],'interfaces':[256]}}`):           "usb.interfaces[0]: is 256",
		entry(`{'block':{}}`):                                           "would select every disk",
		entry(`{'block':{'minSize':'1TB'}}`):                            "block.minSize",
		entry(`{'block':{'minSize':'1Ti','maxSize':'1T'}}`):             "block.maxSize: is less",
		entry(`{'block':{'models':['a[']}}`):                            "block.models[0]",
		entry(`{'block':{'transports':['ide']}}`):                       "block.transports[0]",
		entry(`{'block':{'rotational':false},'expose':['storage']}`):    "expose: applies only",
		entry(`{'mdev':{}}`):                                            "would select every mediated device",
		entry(`{'auxiliary':{'parents':['ens1']}}`):                     "auxiliary.types: is required",
		entry(`{'auxiliary':{'types':['sf'],'parents':['ens1#x']}}`):    "auxiliary.parents[0]",
		entry(`{'pci':{'rootDevices':['ens1']}}`):                       "pci.rootDevices[0]",
		entry(`{'pci':{'vdpaType':'vhost','rdma':true}}`):               "pci.vdpaType: cannot",
		entry(`{'virtual':{},'extraPaths':[{'path':'kfd'}]}`):           "extraPaths[0].path",
		`{'deviceEnv':{'A':'path'}}`:                                    "spec.deviceEnv.A",
		`{'deviceEnv':{'A':'ID'},'env':{'A':''}}`:                       "spec.deviceEnv.A: is in env too",
		entry(`{'pci':{'vhostNet':true}}`):                              "would select every PCI function",
		entry(`{'pci':{'classes':['200']}}`):                            "pci.classes[0]",
		entry(`{'pci':{'physicalFunctions':['ens1#7-2']}}`):             "pci.physicalFunctions[0]",
		entry(`{'pci':{'rdma':true,'additionalInfo':{'ens1':{}}}}`):     "pci.additionalInfo",
		entry(strings.Repeat(`{'virtual':{}},`, 64) + `{'virtual':{}}`): "has 65 items, and the limit is 64",
	} {
		if got := faults(t, "p", spec); !strings.Contains(got, want) {
			t.Errorf("%.80s gives %s, want %q", spec, got, want)
		}
	}
	for _, name := range []string{strings.Repeat("a", 64), "..", "a/../../b"} {
		if got := faults(t, name, entry(`{'virtual':{}}`)); !strings.Contains(got, "metadata.name") {
			t.Errorf("the name %q gives %s", name, got)
		}
	}
}

func TestAllTakesOnlyEntriesWithFiles(t *testing.T) {
	const refusal = "[spec.devices[1]: allocation: All gathers device files, and a cdi or virtual entry has none: put it in a policy of its own]"
	for entry, want := range map[string]string{
		`{'virtual':{}}`:                    refusal,
		`{'cdi':{'kind':'nvidia.com/gpu'}}`: refusal,
		`{'usb':{'vendors':['10c4']}}`:      "[]",
	} {
		if got := faults(t, "p", `{'allocation':'All','devices':[{'paths':[{'path':'/dev/a'}]},`+entry+`]}`); got != want {
			t.Errorf("%s gives %s, want %s", entry, got, want)
		}
	}
}

func TestValidateNamesEachLimit(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	var env []string
	for i := range 65 {
		env = append(env, fmt.Sprintf("'V%d':''", i))
	}
	for spec, want := range map[string]string{
		`{'devices':[{'paths':` + list(`{'path':'/dev/a'}`, 33) + `}]}`:       "paths: has 33 items, and the limit is 32",
		`{'devices':[{'pci':{'addresses':` + list(`'00:01.0'`, 1025) + `}}]}`: "addresses: has 1025 items, and the limit is 1024",
		`{'mounts':` + list(`{'hostPath':'/a'}`, 65) + `}`:                    "spec.mounts: has 65 items, and the limit is 64",
		`{'mounts':[{'hostPath':'/` + strings.Repeat("a", 1024) + `'}]}`:      "is 1025 bytes long, and the limit is 1024",
		`{'env':{` + strings.Join(env, ",") + `}}`:                            "spec.env: has 65 items, and the limit is 64",
	} {
		if got := faults(t, "p", spec); !strings.Contains(got, want) {
			t.Errorf("%.80s gives %s, want %q", spec, got, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for size, want := range map[policy.Size]float64{
		"512": 512, "1k": 1e3, "1Ki": 1024, "1.5Gi": 3 << 29, "8T": 8e12, "1E": 1e18,
		"": 0, "1K": 0, "1ki": 0, "1i": 0, "Gi": 0, "-1G": 0, "1e3": 0, "1 G": 0, "1GG": 0, "Inf": 0,
	} {
		if got, valid := size.Bytes(); got != want || valid != (want > 0) {
			t.Errorf("%q gives %v, %v", size, got, valid)
		}
	}
}

package migrate

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file imports smarter-device-manager's settings. That plugin makes a resource, such as smarter-devices/ttyUSB0, of each device
// file that matches a pattern. A policy needs the resource's name, so the names are worked out from the pattern where possible,
// and are otherwise taken from the Nodes and workloads that the user gave.

const smarterDomain = "smarter-devices"

// A smarterRule makes a resource of each file below /dev whose relative path matches a regular expression.
type smarterRule struct {
	DeviceMatch   string `json:"devicematch"`
	NumMaxDevices int32  `json:"nummaxdevices"`
}

// A smarterResource is one of the plugin's resources. Its name, such as ttyUSB0, is made from the path of its device file.
type smarterResource struct {
	at   location
	name string
	// files holds the file's path below /dev, or every possible path if the name is ambiguous.
	files []string
	// count is how many containers may hold the file at once.
	count int32
}

type smarterImport struct {
	deviceImport
	// inUse are the names of the plugin's resources that the inputs mention, for example in a Node's capacity.
	inUse []string
	// hasNodes is true if the inputs include Nodes, which show which resources really exist.
	hasNodes bool
}

// SmarterDeviceManager returns a policy for each resource of smarter-device-manager.
// If domain is not empty, it replaces the plugin's domain.
func SmarterDeviceManager(documents []*yamlfile.Document, domain string) (Devices, []Note, error) {
	m := smarterImport{deviceImport: newDeviceImport(documents, domain)}
	m.findNamesInUse()
	// These words identify the plugin's container and config file among the inputs. m.convert is called for each copy that is found.
	return m.run(&program{
		names:      []string{"smarter-device-manager", "smarter-device-management"},
		keys:       []string{"devicematch"},
		isList:     true,
		marker:     "devicematch",
		configFlag: "config",
	}, m.convert)
}

func (m *smarterImport) findNamesInUse() {
	for _, document := range m.inputs.documents {
		tree, err := document.Tree()
		if err != nil {
			m.fail(err)
			continue
		}
		names, isNode := smarterKeys(tree), document.Text("kind") == "Node"
		if isNode || len(names) > 0 {
			m.inputs.read[document] = true // A document that is not marked gets a note that it was skipped.
		}
		if isNode {
			m.hasNodes = true
		}
		m.inUse = append(m.inUse, names...)
	}
	slices.Sort(m.inUse)
	m.inUse = slices.Compact(m.inUse)
}

// smarterKeys returns the names of the plugin's resources that are keys anywhere in a value.
func smarterKeys(value *yamlNode) (names []string) {
	for key, member := range helm.Members(value) {
		if name, isResource := strings.CutPrefix(key, smarterDomain+"/"); isResource {
			names = append(names, name)
		}
		names = append(names, smarterKeys(member)...)
	}
	for _, item := range helm.Items(value) {
		names = append(names, smarterKeys(item)...)
	}
	return names
}

func (m *smarterImport) convert(instance programInstance) {
	if instance.config == nil {
		m.noteLoss(instance.container.at, "its config file is not among the files: if it has no ConfigMap, give /root/config/conf.yaml of its image")
		return
	}
	var rules []smarterRule
	if !m.decodeConfig(instance, &rules) {
		return
	}
	if len(rules) > maxPolicies || len(m.inUse) > maxPolicies {
		m.refuse(location{Document: instance.config}, "there are %d patterns and %d resources in use, and the limit of each is %d",
			len(rules), len(m.inUse), maxPolicies)
		return
	}
	var names []string
	resources := map[string]smarterResource{}
	for i, rule := range rules {
		for _, r := range m.resources(location{Document: instance.config}.in("[%d]", i), rule) {
			if _, seen := resources[r.name]; !seen {
				names = append(names, r.name)
			}
			resources[r.name] = r // A later rule wins, as the kubelet keeps the last registration.
		}
	}
	if len(names) > maxPolicies {
		m.refuse(location{Document: instance.config}, "gives %d resources, and the limit is %d", len(names), maxPolicies)
		return
	}
	for _, name := range names {
		m.addResource(resources[name])
	}
}

// resources returns those of a rule's resources whose names can be known.
func (m *smarterImport) resources(at location, rule smarterRule) (found []smarterResource) {
	matchAt := at.in(".devicematch")
	pattern, err := regexp.Compile(rule.DeviceMatch)
	switch {
	case rule.DeviceMatch == "":
		m.refuse(matchAt, "is required")
		return nil
	case err != nil:
		m.refuse(matchAt, "%.200s", err)
		return nil
	case rule.DeviceMatch == "nvidia-gpu":
		m.noteNVIDIA(matchAt)
		return nil
	}
	// The pattern ^tty[01]$ spells out tty0 and tty1, and that list is complete. The pattern tty.* has too many matches to spell out any.
	spelledOut, complete := textsMatching(rule.DeviceMatch)
	known := map[string]bool{}
	for _, file := range spelledOut {
		name := notInSmarterNames.ReplaceAllString(file, "_")
		found = append(found, smarterResource{at, name, []string{file}, rule.NumMaxDevices})
		known[name] = true
	}
	for _, name := range m.inUse {
		if files := filesNamed(name, pattern); len(files) > 0 && !known[name] {
			found = append(found, smarterResource{at, name, files, rule.NumMaxDevices})
		}
	}
	if complete { // The pattern matches no file besides those found.
		return found
	}
	switch {
	case len(found) > 0:
		m.noteDifference(matchAt, "gives policies for %d of its resources: any other file that matches needs a policy of its own", len(found))
	case m.hasNodes:
		m.noteDifference(matchAt, "is skipped: no Node has a resource for %.64s", rule.DeviceMatch)
	default:
		m.noteLoss(matchAt, "each file that matches %.64s is a resource: to name them, add the output of kubectl get nodes -o yaml to the files", rule.DeviceMatch)
	}
	return found
}

// noteNVIDIA notes the pattern nvidia-gpu, which matches no file. The plugin instead sets NVIDIA_VISIBLE_DEVICES to a Jetson's GPU.
func (m *smarterImport) noteNVIDIA(at location) {
	isGPU := func(name string) bool { return strings.HasPrefix(name, "nvidia-gpu") }
	if m.hasNodes && !slices.ContainsFunc(m.inUse, isGPU) {
		m.noteDifference(at, "is skipped: no Node has a resource for nvidia-gpu")
	} else {
		m.noteLoss(at, "nvidia-gpu is left out: serve the GPU with a cdi entry for nvidia.com/gpu")
	}
}

// notInSmarterNames matches the characters of a file's path that become _ in the resource's name.
var notInSmarterNames = regexp.MustCompile(`[^-\w]`)

// filesNamed guesses which files a resource's name stands for, and returns those that match the pattern. The plugin writes _ for each
// character that a name cannot have, so net_tun may be net/tun. The first few underscores are tried as slashes, and the rest
// as underscores or as dots.
func filesNamed(name string, pattern *regexp.Regexp) (files []string) {
	const deepest = 3 // as in bus/usb/001/002
	for depth := range deepest + 1 {
		withSlashes := strings.Replace(name, "_", "/", depth)
		withDots := strings.ReplaceAll(withSlashes, "_", ".")
		for _, file := range []string{withSlashes, withDots} {
			if pattern.MatchString(file) && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}

func (m *smarterImport) addResource(r smarterResource) {
	shares, offered := m.shares(r.at.in(".nummaxdevices"), r.count)
	if !offered {
		return
	}
	spec := policy.Spec{ResourceName: cmp.Or(m.userDomain, smarterDomain) + "/" + r.name, Shares: shares}
	for _, file := range r.files {
		spec.Devices = append(spec.Devices, policy.Entry{Paths: []policy.Path{{Path: "/dev/" + file}}})
	}
	if len(r.files) > 1 {
		m.noteDifference(r.at, "the name %s does not tell which file it is, so its policy lists %d: see that the right one is among them", r.name, len(r.files))
	}
	m.add(r.at, spec)
}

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

const smarterDomain = "smarter-devices"

// A smarterRule makes a resource of each file below /dev whose relative path matches a regular expression.
type smarterRule struct {
	DeviceMatch   string `json:"devicematch"`
	NumMaxDevices int32  `json:"nummaxdevices"`
}

// A smarterResource is named after its file.
type smarterResource struct {
	at   location
	name string
	// files holds the file's path below /dev, or every possible path if the name is ambiguous.
	files []string
	count int32
}

type smarterImport struct {
	deviceImport
	// inUse are the names of the plugin's resources that the files mention, such as a Node in its capacity.
	inUse    []string
	hasNodes bool
}

// SmarterDeviceManager returns a policy for each resource of smarter-device-manager. Where a pattern leaves the
// names open, they come from the Nodes and workloads among the documents. A domain that is not empty replaces the plugin's domain.
func SmarterDeviceManager(documents []*yamlfile.Document, domain string) (Devices, []Note, error) {
	m := smarterImport{deviceImport: newDeviceImport(documents, domain)}
	m.findNamesInUse()
	return m.run(&program{
		names:      []string{"smarter-device-manager", "smarter-device-management"},
		keys:       []string{"devicematch"},
		isList:     true,
		marker:     "devicematch",
		configFlag: "config",
	}, m.setup)
}

func (m *smarterImport) findNamesInUse() {
	for _, document := range m.documents {
		tree, err := document.Tree()
		if err != nil {
			m.fail(err)
			continue
		}
		names, isNode := smarterKeys(tree), document.Text("kind") == "Node"
		if isNode || len(names) > 0 {
			m.read[document] = true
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

func (m *smarterImport) setup(s setup) {
	if s.config == nil {
		m.noteLoss(s.at, "its config file is not among the files: if it has no ConfigMap, give /root/config/conf.yaml of its image")
		return
	}
	var rules []smarterRule
	if !m.decodeConfig(s, &rules) {
		return
	}
	if len(rules) > maxPolicies || len(m.inUse) > maxPolicies {
		m.refuse(location{Document: s.config}, "there are %d patterns and %d resources in use, and the limit of each is %d", len(rules), len(m.inUse), maxPolicies)
		return
	}
	var names []string
	resources := map[string]smarterResource{}
	for i, rule := range rules {
		for _, r := range m.resources(location{Document: s.config}.in("[%d]", i), rule) {
			if _, seen := resources[r.name]; !seen {
				names = append(names, r.name)
			}
			resources[r.name] = r // A later rule wins, as the kubelet keeps the last registration.
		}
	}
	if len(names) > maxPolicies {
		m.refuse(location{Document: s.config}, "gives %d resources, and the limit is %d", len(names), maxPolicies)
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
	if complete {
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

var notInSmarterNames = regexp.MustCompile(`[^-\w]`)

// filesNamed returns the paths that match a pattern, and that a resource's name may stand for. The plugin writes _ for each
// character that a name cannot have. So the first few underscores are tried as slashes, and the rest as they are or as dots.
func filesNamed(name string, pattern *regexp.Regexp) (files []string) {
	const deepest = 3 // as in bus/usb/001/002
	for depth := range deepest + 1 {
		file := strings.Replace(name, "_", "/", depth)
		for _, file := range []string{file, strings.ReplaceAll(file, "_", ".")} {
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
	spec := policy.Spec{ResourceName: cmp.Or(m.domain, smarterDomain) + "/" + r.name, Shares: shares}
	for _, file := range r.files {
		spec.Devices = append(spec.Devices, policy.Entry{Paths: []policy.Path{{Path: "/dev/" + file}}})
	}
	if len(r.files) > 1 {
		m.noteDifference(r.at, "the name %s does not tell which file it is, so its policy lists %d: see that the right one is among them", r.name, len(r.files))
	}
	m.add(r.at, spec)
}

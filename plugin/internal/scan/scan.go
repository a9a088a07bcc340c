// Package scan shows what the plugin would advertise, without changing anything.
package scan

import (
	"errors"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/yamlfile"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/feature"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Inputs are what the plugin reads, whether it runs or only scans.
type Inputs struct {
	Root host.Root
	// Policies is the path of a file or directory of policies. It and ConfigFile may be empty.
	Policies   string
	ConfigFile string
	// AllowPaths are the host's directories and files that policies may hand out, such as /dev.
	AllowPaths []string
	// AllowCDIKinds are the kinds of vendors' CDI specs that policies may serve.
	AllowCDIKinds []string
	NodeName      string
}

// Result is the outcome of a scan. Its JSON is a public format.
type Result struct {
	Features  features          `json:"features"`
	Labels    map[string]string `json:"labels"`
	Resources []resource        `json:"resources"`
	Refusals  []catalog.Refusal `json:"refusals,omitempty"`
	// Problems says, by feature or feature file, what is wrong with it.
	Problems map[string]string `json:"problems,omitempty"`

	// resolved has the resources in full, with each device once, for the text output.
	resolved []device.Resource
}

// features has the shape of a NodeFeature's spec.features.
type features struct {
	Flags      map[string]elements[map[string]struct{}] `json:"flags"`
	Attributes map[string]elements[map[string]string]   `json:"attributes"`
	Instances  map[string]elements[[]instance]          `json:"instances"`
}

type elements[T any] struct {
	Elements T `json:"elements"`
}

type instance struct {
	Attributes map[string]string `json:"attributes"`
}

type resource struct {
	Name   string `json:"name"`
	Policy string `json:"policy"`
	// Devices is the kubelet's list, so it has one entry for each share.
	Devices []share  `json:"devices"`
	Notes   []string `json:"notes,omitempty"`
}

type share struct {
	ID        string   `json:"id"`
	Healthy   bool     `json:"healthy"`
	Reason    string   `json:"reason"`
	NUMA      []int    `json:"numa"`
	HostPaths []string `json:"hostPaths"`
}

// Run looks at the host once, as a plugin with no state would.
func Run(inputs Inputs) (*Result, error) {
	config, err := inputs.config()
	if err != nil {
		return nil, err
	}
	inventory := host.NewInventory(inputs.Root)
	view := inventory.View(inputs.AllowPaths, inputs.AllowCDIKinds...)
	var offers []catalog.Input
	if inputs.Policies != "" {
		offers = catalog.FromFiles(inputs.Policies)
	}
	policies, refusals := catalog.Choose(nil, offers, catalog.OnMachine(view)) // With no state, no policy is being served yet.
	scanner := feature.NewScanner(inventory, feature.Options{NodeName: inputs.NodeName, Config: config})
	scanner.Refresh(host.ChangeAll)

	result := &Result{
		Features: featuresOf(scanner.Features()), Labels: scanner.Labels(), Problems: scanner.Failures(),
		Resources: []resource{}, Refusals: refusals,
	}
	result.resolved, _ = device.Resolve(device.Input{Policies: policies, View: view})
	for _, r := range result.resolved {
		result.Resources = append(result.Resources, resource{r.Name, r.Policy.Name, sharesOf(r.Devices), r.Notes})
	}
	return result, nil
}

func (i *Inputs) config() (*discovery.Config, error) {
	if i.ConfigFile == "" {
		return discovery.Default(), nil
	}
	config, err := discovery.Load(i.ConfigFile)
	if errors.Is(err, yamlfile.ErrEmpty) {
		return discovery.Default(), nil
	}
	return config, err
}

func sharesOf(devices []device.Device) []share {
	shares := []share{}
	for _, d := range devices {
		numa := append([]int{}, d.NUMA...) // JSON has [] for none, and not null.
		paths := hostPaths(&d)
		for n := range d.Shares {
			shares = append(shares, share{deviceid.Share(d.ID, n), d.Healthy(), d.Reason, numa, paths})
		}
	}
	return shares
}

func hostPaths(d *device.Device) []string {
	paths := make([]string, len(d.Files))
	for i, file := range d.Files {
		paths[i] = file.Path
	}
	return paths
}

func featuresOf(set feature.Set) features {
	all := features{
		Flags:      map[string]elements[map[string]struct{}]{},
		Attributes: map[string]elements[map[string]string]{},
		Instances:  map[string]elements[[]instance]{},
	}
	for name, f := range set {
		if f.Flags != nil {
			flags := make(map[string]struct{}, len(f.Flags))
			for _, flag := range f.Flags {
				flags[flag] = struct{}{}
			}
			all.Flags[name] = elements[map[string]struct{}]{flags}
		}
		if f.Attributes != nil {
			all.Attributes[name] = elements[map[string]string]{f.Attributes}
		}
		if f.Instances != nil {
			instances := make([]instance, len(f.Instances))
			for i, attributes := range f.Instances {
				instances[i].Attributes = attributes
			}
			all.Instances[name] = elements[[]instance]{instances}
		}
	}
	return all
}

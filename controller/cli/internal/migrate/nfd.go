package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file imports the settings of Node Feature Discovery (NFD). Those of nfd-master become the controller's config, and those of
// nfd-worker become the plugin's. Both are returned as values for nodefit's chart.
//
// Each conversion first describes its program, so that onlyInstance can find it: by the container's name, by the top-level keys of its
// config file, or by its section in the values of NFD's chart. The program's settings come in layers: the config file, then the flags that
// override it. Each layer is decoded over nodefit's defaults in turn, and whatever then differs from them goes into the values.

// Values are the chart values that follow from Node Feature Discovery's settings.
type Values struct {
	Instance   string    `json:"instance,omitempty"`
	Controller Component `json:"controller,omitzero"`
	Plugin     Component `json:"plugin,omitzero"`
	Topology   Topology  `json:"topology,omitzero"`
}

// Component is the chart's section for the controller or the plugin. Config has only the keys that are not at their defaults.
type Component struct {
	Config map[string]any `json:"config"`
}

// Topology is the chart's section for topology. It has the same format as nfd-topology-updater.conf.
type Topology struct {
	ExcludeList map[string][]string `json:"excludeList"`
}

// nfdNames may be part of the name of NFD's chart or release.
var nfdNames = []string{"node-feature-discovery", "nfd"}

type nfdImport struct {
	importer
	// found is true once any setting of NFD has been found in the documents.
	found  bool
	values Values
	rules  []customRule
}

// NFD returns the chart's values for Node Feature Discovery's config files, ConfigMaps and
// workloads, and the NodeFeatureRule, if one is needed, for nfd-worker's own rules.
func NFD(documents []*yamlfile.Document) (Values, []Rules, []Note, error) {
	m := nfdImport{importer: importer{inputs: newInputs(documents)}}
	m.convertMaster()
	m.convertWorker()
	m.convertTopologyUpdater()
	m.noteFeatureGatesInValues()
	m.noteUnread("Node Feature Discovery", nfdNames)
	if !m.found && !m.hasFailed() {
		m.fail(errors.New("found no settings of Node Feature Discovery: give nfd-master.conf and nfd-worker.conf, its ConfigMaps and workloads, or its HelmRelease or Application"))
	}
	var rules []Rules
	if len(m.rules) > 0 {
		rules = append(rules, Rules{
			APIVersion: nfd.SchemeGroupVersion.String(),
			Kind:       "NodeFeatureRule",
			Metadata:   Metadata{Name: "nfd-worker-custom"},
			Spec:       RuleList{Rules: m.rules},
		})
	}
	return m.values, rules, m.notes, m.err()
}

// convertMaster converts nfd-master's settings to the controller's config.
func (m *nfdImport) convertMaster() {
	master := m.onlyInstance(&program{
		names:      []string{"nfd-master"},
		keys:       slices.Collect(maps.Keys(treeOf(config.Default()))), // The controller's config has nfd-master's keys.
		configFlag: "config",
		nfdSection: "master",
		chartFlags: map[string]string{ // NFD's chart turns each of these values into a flag.
			"instance": "instance", "denyLabelNs": "deny-label-ns", "extraLabelNs": "extra-label-ns",
			"enableTaints": "enable-taints", "resyncPeriod": "resync-period", "nfdApiParallelism": "nfd-api-parallelism",
		},
	})
	m.values.Instance = lastOf(master.container.flag("instance")).value
	settings := config.Default()
	// Each row has a flag, the key that it overrides, and a function that writes its value as YAML. A boolean flag needs no function.
	layers := m.layers(master, []override{
		{"deny-label-ns", "denyLabelNs", asList},
		{"extra-label-ns", "extraLabelNs", asList},
		{"label-whitelist", "labelWhiteList", strconv.Quote},
		{"enable-taints", "enableTaints", nil},
		{"no-publish", "noPublish", nil},
		{"resync-period", "resyncPeriod", strconv.Quote},
		{"nfd-api-parallelism", "nfdApiParallelism", strings.TrimSpace},
		{"informer-page-size", "informerPageSize", strings.TrimSpace},
	})
	for _, layer := range layers {
		m.fail(m.decode(layer, settings)) // fail ignores a nil error.
	}
	m.noteIneffective(layers, settings.Ineffective()...)
	// Reset the settings that have no effect, so that they stay out of the values.
	settings.Klog = nil
	settings.InformerPageSize = nil
	settings.Restrictions.AllowOverwrite = false
	m.values.Controller.Config = withoutDefaults(treeOf(settings), treeOf(config.Default()))
	validateConfig(m, layers, m.values.Controller, config.Decode)
}

// convertWorker converts nfd-worker's settings to the plugin's config, and collects the worker's rules.
func (m *nfdImport) convertWorker() {
	worker := m.onlyInstance(&program{
		names:      []string{"nfd-worker"},
		keys:       []string{"core", "sources"},
		configFlag: "config",
		nfdSection: "worker",
	})
	if len(worker.container.pod.NodeSelector) > 0 || worker.container.pod.Affinity != nil {
		m.noteDifference(worker.container.at, "its nodeSelector and affinity are skipped: nodefit's node pods also serve devices, and the chart's values say where they run")
	}
	settings := discovery.Default()
	layers := m.layers(worker, []override{
		{"feature-sources", "core.featureSources", asList},
		{"label-sources", "core.labelSources", asList},
		{"no-publish", "core.noPublish", nil},
		{"no-publish-features", "core.noPublishFeatures", asList},
	})
	for _, layer := range layers {
		if err := m.decode(layer, settings); err != nil {
			m.fail(err)
		} else if len(settings.Sources.Custom) > 0 {
			m.inlineRules(layer) // This adds the layer's sources.custom to m.rules.
		}
		settings.Sources.Custom = nil // The rules become a NodeFeatureRule, and stay out of the values.
	}
	m.directoryRules(&worker.container) // This adds the rules in the files of custom.d.
	m.noteIneffective(layers, "core.klog", "core.ownerRefs", "core.noOwnerRefs", "sources.local")
	m.values.Plugin.Config = withoutDefaults(treeOf(settings), treeOf(discovery.Default()))
	validateConfig(m, layers, m.values.Plugin, discovery.Decode)
}

func (m *nfdImport) convertTopologyUpdater() {
	updater := m.onlyInstance(&program{
		names:      []string{"nfd-topology-updater"},
		keys:       []string{"excludeList"},
		configFlag: "config",
		nfdSection: "topologyUpdater",
	})
	if updater.config != nil {
		m.fail(m.decode(updater.config, &m.values.Topology))
	}
}

// onlyInstance returns the container and config file of one of NFD's programs. Both are empty if the inputs have neither.
// Finding several fails the import. It also notes the container's feature gates.
func (m *nfdImport) onlyInstance(p *program) programInstance {
	all := m.instances(p)
	if len(all) > 1 {
		m.fail(fmt.Errorf("found %d sets of settings for %s, and an installation has one", len(all), p.names[0]))
	}
	if len(all) == 0 {
		return programInstance{}
	}
	m.found = true
	for _, gates := range all[0].container.flag("feature-gates") {
		m.noteFeatureGates(gates)
	}
	return all[0]
}

// noteFeatureGates notes each gate in a list such as a=true,b=false. No gate is carried over.
func (m *nfdImport) noteFeatureGates(gates setting) {
	for gate := range strings.SplitSeq(gates.value, ",") {
		// Only a gate that is on is a loss. NodeFeatureAPI is none: it makes NFD use NodeFeature objects, as nodefit always does.
		if name, on := strings.CutSuffix(gate, "=true"); on && name != "NodeFeatureAPI" {
			m.noteLoss(gates.at, "nodefit has nothing like the feature gate %s", name)
		} else {
			m.noteDifference(gates.at, "the feature gate %s is dropped: it would have no effect", gate)
		}
	}
}

// noteFeatureGatesInValues notes the gates that NFD's chart gives to all of its programs. It must follow the conversions, which set
// hasToolSettings on the releases that they have read.
func (m *nfdImport) noteFeatureGatesInValues() {
	for _, r := range m.inputs.releases {
		if !r.hasToolSettings && !r.isNamed(nfdNames) {
			continue
		}
		charts := []*yamlNode{r.Values}
		for _, name := range nfdNames { // As another chart's dependency, NFD's chart takes its values under its own name.
			charts = append(charts, helm.Member(r.Values, name))
		}
		for _, chart := range charts {
			for name, value := range helm.Members(r.readMember(chart, "featureGates")) {
				gate := r.newSetting("", name+"="+value.Value, value) // This spells the gate as the flag -feature-gates would.
				m.noteFeatureGates(*gate)
				m.found = true
				r.hasToolSettings = true
			}
		}
	}
}

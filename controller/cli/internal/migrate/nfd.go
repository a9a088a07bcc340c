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

// Values are the chart values that follow from Node Feature Discovery's settings.
type Values struct {
	Instance   string    `json:"instance,omitempty"`
	Controller Component `json:"controller,omitzero"`
	Plugin     Component `json:"plugin,omitzero"`
	Topology   Topology  `json:"topology,omitzero"`
}

// Component holds the keys of a program's config file that are not at their defaults.
type Component struct {
	Config map[string]any `json:"config"`
}

// Topology is the same in the chart as in nfd-topology-updater.conf.
type Topology struct {
	ExcludeList map[string][]string `json:"excludeList"`
}

// nfdNames may be part of the name of NFD's chart or release.
var nfdNames = []string{"node-feature-discovery", "nfd"}

type nfdImport struct {
	recorder
	// found is true once any setting of NFD has been found in the documents.
	found  bool
	values Values
	rules  []customRule
}

// NFD returns the chart's values for Node Feature Discovery's config files, ConfigMaps and
// workloads, and the NodeFeatureRule, if one is needed, for nfd-worker's own rules.
func NFD(documents []*yamlfile.Document) (Values, []Rules, []Note, error) {
	m := nfdImport{recorder: recorder{inputs: newInputs(documents)}}
	m.master()
	m.worker()
	m.topologyUpdater()
	m.featureGatesInValues()
	m.noteUnread("Node Feature Discovery", nfdNames)
	if !m.found && len(m.errs) == 0 {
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

// onlySetup returns a program's one setup, or an empty setup if there is none. Several setups fail the import.
// It also notes the setup's feature gates.
func (m *nfdImport) onlySetup(p *program) setup {
	all := m.setups(p)
	if len(all) > 1 {
		m.fail(fmt.Errorf("found %d sets of settings for %s, and an installation has one", len(all), p.names[0]))
	}
	if len(all) == 0 {
		return setup{}
	}
	m.found = true
	for _, gates := range all[0].flag("feature-gates") {
		m.featureGates(gates)
	}
	return all[0]
}

// featureGates notes each gate in a list such as a=true,b=false. No gate is carried over.
func (m *nfdImport) featureGates(gates setting) {
	for gate := range strings.SplitSeq(gates.value, ",") {
		if name, on := strings.CutSuffix(gate, "=true"); on && name != "NodeFeatureAPI" {
			m.noteLoss(gates.at, "nodefit has nothing like the feature gate %s", name)
		} else {
			m.noteDifference(gates.at, "the feature gate %s is dropped: it would have no effect", gate)
		}
	}
}

// featureGatesInValues reads the gates that NFD's chart gives to all of its programs.
func (m *nfdImport) featureGatesInValues() {
	for _, r := range m.releases {
		if !r.hasToolSettings && !r.isNamed(nfdNames) {
			continue
		}
		charts := []*yamlNode{r.Values}
		for _, name := range nfdNames { // As another chart's dependency, NFD's chart takes its values under its own name.
			charts = append(charts, helm.Member(r.Values, name))
		}
		for _, chart := range charts {
			for name, value := range helm.Members(r.take(chart, "featureGates")) {
				m.featureGates(*r.setting("", name+"="+value.Value, value))
				m.found = true
				r.hasToolSettings = true
			}
		}
	}
}

// master converts nfd-master's settings to the controller's config.
func (m *nfdImport) master() {
	s := m.onlySetup(&program{
		names:      []string{"nfd-master"},
		keys:       slices.Collect(maps.Keys(treeOf(config.Default()))),
		configFlag: "config",
		section:    "master",
		chartFlags: map[string]string{
			"instance": "instance", "denyLabelNs": "deny-label-ns", "extraLabelNs": "extra-label-ns",
			"enableTaints": "enable-taints", "resyncPeriod": "resync-period", "nfdApiParallelism": "nfd-api-parallelism",
		},
	})
	m.values.Instance = lastOf(s.flag("instance")).value
	settings := config.Default()
	layers := m.layers(s, []override{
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
		m.fail(m.decode(layer, settings))
	}
	m.noteIneffective(layers, settings.Ineffective()...)
	// Reset the settings that have no effect, so that they stay out of the values.
	settings.Klog = nil
	settings.InformerPageSize = nil
	settings.Restrictions.AllowOverwrite = false
	m.values.Controller.Config = withoutDefaults(treeOf(settings), treeOf(config.Default()))
	validateConfig(m, layers, m.values.Controller, config.Decode)
}

// worker converts nfd-worker's settings to the plugin's config, and collects the worker's rules.
func (m *nfdImport) worker() {
	s := m.onlySetup(&program{names: []string{"nfd-worker"}, keys: []string{"core", "sources"}, configFlag: "config", section: "worker"})
	if len(s.pod.NodeSelector) > 0 || s.pod.Affinity != nil {
		m.noteDifference(s.at, "its nodeSelector and affinity are skipped: nodefit's node pods also serve devices, and the chart's values say where they run")
	}
	settings := discovery.Default()
	layers := m.layers(s, []override{
		{"feature-sources", "core.featureSources", asList},
		{"label-sources", "core.labelSources", asList},
		{"no-publish", "core.noPublish", nil},
		{"no-publish-features", "core.noPublishFeatures", asList},
	})
	for _, layer := range layers {
		if err := m.decode(layer, settings); err != nil {
			m.fail(err)
		} else if len(settings.Sources.Custom) > 0 {
			m.inlineRules(layer)
		}
		settings.Sources.Custom = nil // The rules become a NodeFeatureRule, and stay out of the values.
	}
	m.directoryRules(&s.container)
	m.noteIneffective(layers, "core.klog", "core.ownerRefs", "core.noOwnerRefs", "sources.local")
	m.values.Plugin.Config = withoutDefaults(treeOf(settings), treeOf(discovery.Default()))
	validateConfig(m, layers, m.values.Plugin, discovery.Decode)
}

func (m *nfdImport) topologyUpdater() {
	s := m.onlySetup(&program{names: []string{"nfd-topology-updater"}, keys: []string{"excludeList"}, configFlag: "config", section: "topologyUpdater"})
	if s.config != nil {
		m.fail(m.decode(s.config, &m.values.Topology))
	}
}

package migrate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Node Feature Discovery's nfd-worker takes rules of its own, from sources.custom in its config file and from the files in its custom.d
// directory. This file converts them to the rules of one NodeFeatureRule.

// Rules is a NodeFeatureRule to apply.
type Rules = Manifest[RuleList]

// RuleList is a NodeFeatureRule's spec, written without its empty fields.
type RuleList struct {
	Rules []customRule `json:"rules"`
}

// A customRule is a rule in nfd-worker's config. It is read with shorthands that the CRD lacks, and written without them.
type customRule struct {
	Name           string            `json:"name"`
	Labels         map[string]string `json:"labels,omitempty"`
	LabelsTemplate string            `json:"labelsTemplate,omitempty"`
	Vars           map[string]string `json:"vars,omitempty"`
	VarsTemplate   string            `json:"varsTemplate,omitempty"`
	MatchFeatures  []customTerm      `json:"matchFeatures,omitempty"`
	MatchAny       []customMatch     `json:"matchAny,omitempty"`
}

type customMatch struct {
	MatchFeatures []customTerm `json:"matchFeatures"`
}

type customTerm struct {
	Feature          string        `json:"feature"`
	MatchExpressions expressionSet `json:"matchExpressions,omitzero"`
	MatchName        *expression   `json:"matchName,omitempty"`
}

// An expressionSet maps the name of a feature's flag or attribute to the test for it.
type expressionSet map[string]expression

// UnmarshalJSON also accepts a list: ["a", "b=1"] stands for {a: {op: Exists}, b: {op: In, value: ["1"]}}.
func (s *expressionSet) UnmarshalJSON(data []byte) error {
	var items []string
	if json.Unmarshal(data, &items) != nil {
		return json.Unmarshal(data, (*map[string]expression)(s))
	}
	*s = expressionSet{}
	for _, item := range items {
		if name, value, hasValue := strings.Cut(item, "="); hasValue {
			(*s)[name] = expression{nfd.MatchIn, values{value}}
		} else {
			(*s)[name] = expression{Op: nfd.MatchExists}
		}
	}
	return nil
}

type expression struct {
	Op    nfd.MatchOp `json:"op"`
	Value values      `json:"value,omitempty"`
}

// UnmarshalJSON also accepts null for {op: Exists}, and values alone, such as ["1"], for {op: In, value: ["1"]}.
func (e *expression) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n': // null
		e.Op = nfd.MatchExists
		return nil
	case '{':
		type plain expression // It lacks this method, which would otherwise call itself.
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		return decoder.Decode((*plain)(e))
	}
	e.Op = nfd.MatchIn
	return e.Value.UnmarshalJSON(data)
}

type values []string

// UnmarshalJSON also takes one value with no list, which may be a number or a boolean.
func (v *values) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"': // One string is a list of one.
		data = slices.Concat([]byte("["), data, []byte("]"))
	case '[', '{', 'n': // A list or null is decoded as it is, and an object is refused.
	default: // A number or a boolean is taken as text.
		*v = values{string(data)}
		return nil
	}
	if json.Unmarshal(data, (*[]string)(v)) != nil {
		return fmt.Errorf("values must be quoted text, not %.64s", data)
	}
	return nil
}

// inlineRules converts sources.custom in nfd-worker's config file or its -options flag. The rules replace any that were read before.
func (m *nfdImport) inlineRules(document *yamlfile.Document) {
	var file struct {
		Sources struct {
			// A writtenRule is a customRule, or a rule in nfd-worker's older format, which has matchOn.
			Custom []writtenRule `json:"custom"`
		} `json:"sources"`
	}
	// A document remembers the line numbers only of the fields that were last decoded from it. Decode a copy, because the
	// line numbers of the other settings are still needed.
	documentCopy := *document
	at := location{&documentCopy, "sources.custom"}
	unknown, err := documentCopy.DecodeForeign(&file)
	if err != nil {
		m.fail(err)
		return
	}
	if len(m.rules) > 0 {
		m.noteDifference(at, "replaces the rules in the config file, as it does for nfd-worker")
	}
	m.rules = nil
	m.addRules(at, file.Sources.Custom, unknown)
}

// directoryRules converts the files of custom.d, each of which is a list of rules. These rules follow the rules in sources.custom.
func (m *nfdImport) directoryRules(worker *container) {
	// These files may have any name, so search for them by their keys, as for a program's config file.
	ruleFiles := &program{
		keys:   []string{"matchOn", "matchFeatures", "matchAny", "labels", "labelsTemplate"},
		isList: true,
		marker: "match", // In a chart's values, a file must also contain this word.
	}
	files := m.find(ruleFiles).files
	for _, file := range files {
		var rules []writtenRule
		unknown, err := file.DecodeForeign(&rules)
		if err != nil {
			m.fail(err)
			continue
		}
		m.found = true // The inputs do have settings of NFD.
		m.addRules(location{Document: file.Document}, rules, unknown)
	}
	// Tell the user of each mount in custom.d whose files were not given.
	for i, mount := range worker.volumeMounts {
		if strings.Contains(mount.MountPath, "/custom.d") && !hasFileFrom(files, worker.configMapOf(mount.Name)) {
			m.noteLoss(worker.at.in(".volumeMounts[%d]", i), "the rules in this part of custom.d are not among the files: add its ConfigMap, or its files")
		}
	}
}

// configMapOf returns the name of the ConfigMap that one of the pod's volumes is made from, or "".
func (c *container) configMapOf(volumeName string) string {
	for _, volume := range c.pod.Volumes {
		if volume.Name == volumeName && volume.ConfigMap != nil {
			return volume.ConfigMap.Name
		}
	}
	return ""
}

// hasFileFrom reports whether one of the files may come from the named ConfigMap. A file that the user gave by itself may come from any.
func hasFileFrom(files []*configFile, configMap string) bool {
	for _, file := range files {
		if file.foundIn == "" || file.foundIn == configMap {
			return true
		}
	}
	return false
}

// addRules adds the valid rules of a list, and notes why each other rule is left out. unknown has an error for each unknown field.
func (m *nfdImport) addRules(list location, rules []writtenRule, unknown []*yamlfile.Error) {
	for i := range rules {
		at := list.in("[%d]", i)
		// Dropping just an unknown matcher would make the rule match more nodes, so drop the whole rule.
		if fault := firstBelow(at.field, unknown); fault != nil {
			m.noteLoss(location{at.Document, fault.Field}, "its rule is left out: %s", fault.Reason)
			continue
		}
		converted := m.inNewFormat(at, &rules[i])
		defects, err := converted.defects()
		m.fail(err)
		for _, defect := range defects {
			if rules[i].MatchOn != nil { // The defect names a field of the converted rule, which the user's file does not have.
				defect.Item = "matchOn"
			}
			m.noteLoss(at.in(".%s", defect.Item), "its rule is left out: %s", defect.Reason)
		}
		if err == nil && len(defects) == 0 {
			m.rules = append(m.rules, converted)
		}
	}
}

// firstBelow returns the first fault that lies inside a field, or nil.
func firstBelow(field string, faults []*yamlfile.Error) *yamlfile.Error {
	for _, fault := range faults {
		if strings.HasPrefix(fault.Field, field+".") {
			return fault
		}
	}
	return nil
}

// defects returns the reasons why the rule does not compile.
func (c *customRule) defects() ([]rule.Refusal, error) {
	var converted nfd.Rule
	data, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &converted); err != nil {
		return nil, err
	}
	object := &nfd.NodeFeatureRule{Spec: nfd.NodeFeatureRuleSpec{Rules: []nfd.Rule{converted}}}
	return rule.NewSet(rule.Compile(object)).Defects(), nil
}

package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/yamlfile"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

const (
	apiVersion = policy.Domain + "/v1alpha1"
	kind       = "DevicePolicy"

	// maxDocuments bounds the YAML documents in all the files together, since each may become a refusal in the node's report.
	maxDocuments = 4 * maxPolicies
)

// FromFiles returns the inputs of a file, or of the YAML and JSON files in a directory. An [Input] is a policy that is offered to the node,
// with an error if it cannot be read or is invalid.
func FromFiles(path string) []Input {
	path = filepath.Clean(path)
	budget := yamlfile.NewBudget(yamlfile.FewValues) // All the files share one limit on how much YAML is parsed.
	files, err := yamlfile.ManifestFiles(path, maxDocuments)
	if err != nil {
		return unreadable(path, err)
	}
	var inputs []Input
	for _, file := range files {
		inputs = append(inputs, fromFile(file, budget, maxDocuments-len(inputs))...)
	}
	return inputs
}

// unreadable returns the one input, without a name, that stands for a file or directory that cannot be read.
func unreadable(path string, err error) []Input {
	return []Input{{Policy: device.Policy{File: path}, Err: err}}
}

// fromFile returns an input for each YAML document in a file. It refuses the whole file if that has more than documentsLeft of them.
func fromFile(path string, budget *yamlfile.Budget, documentsLeft int) []Input {
	documents, err := budget.ReadFile(path)
	if err == nil && len(documents) > documentsLeft {
		err = fmt.Errorf("%s: takes the policy files past their limit of %d documents", path, maxDocuments)
	}
	if err != nil {
		return unreadable(path, err)
	}
	inputs := make([]Input, len(documents))
	for i, document := range documents {
		inputs[i] = fromDocument(path, document)
	}
	return inputs
}

func fromDocument(path string, document *yamlfile.Document) Input {
	in := Input{Policy: device.Policy{File: path}, document: document}
	in.Name, in.Spec, in.Err = yamlfile.DecodeObject[policy.Spec](document, apiVersion, kind)
	in.validate()
	if in.Err != nil && in.hasBadName() {
		// The document could be any policy that the file had. So treat the file as unreadable, which keeps all of its served policies.
		in.Name = ""
	}
	return in
}

// hasBadName reports whether the policy's name is missing or invalid.
func (in *Input) hasBadName() bool {
	for _, fault := range policy.Validate(in.Name, &in.Spec) {
		if fault.Field == "metadata.name" {
			return true
		}
	}
	return false
}

// Date sets the Created time of each policy from a file to when the node first served the policy. For a new policy that is now. The time
// matters because, at equal priority, the older policy gets hardware that two policies select.
func Date(fromFiles []Input, serving []device.Policy, now time.Time) {
	for i := range fromFiles {
		fromFiles[i].Created = now.Unix()
		for _, p := range serving {
			if identityOf(&p) == identityOf(&fromFiles[i].Policy) {
				fromFiles[i].Created = p.Created
			}
		}
	}
}

// FromCluster returns the input of a DevicePolicy object. problem is usually "". Otherwise it says why the companion could not tell whether
// the policy selects this node, and the input is refused.
func FromCluster(name string, generation int64, spec []byte, problem string) Input {
	in := Input{Policy: device.Policy{Name: name, Generation: generation}}
	decoder := json.NewDecoder(bytes.NewReader(spec))
	decoder.DisallowUnknownFields()
	if problem != "" {
		in.Err = errors.New(problem)
	} else if err := decoder.Decode(&in.Spec); err != nil {
		in.Err = errors.New("spec: " + strings.TrimPrefix(err.Error(), "json: "))
	}
	in.validate()
	return in
}

// validate sets Err if the spec is invalid. It passes a valid one through JSON, so that it equals itself after being stored.
func (in *Input) validate() {
	if in.Err != nil {
		return
	}
	in.Err = in.fieldErrors(policy.Validate(in.Name, &in.Spec)...)
	if in.Err != nil {
		return
	}
	if stored, err := json.Marshal(in.Spec); err == nil {
		in.Spec = policy.Spec{}
		in.Err = json.Unmarshal(stored, &in.Spec)
	}
}

// Remembered returns inputs for those of the stored policies that came from the cluster. After a restart, they stand in for the cluster's
// policies until the companion sends those again.
func Remembered(serving []device.Policy) []Input {
	var inputs []Input
	for _, p := range serving {
		if p.File == "" {
			inputs = append(inputs, Input{Policy: p})
		}
	}
	return inputs
}

package engine

import (
	"errors"
	"fmt"
	"os"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/internal/yamlfile"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// HostSetups come from two sources: the cluster, by way of a file that the companion writes, and the YAML files under --setups. This file
// reads each source into a map of offers, by name.

const (
	// maxSetups bounds the HostSetups of one node.
	maxSetups = 64
	maxFiles  = 1024
)

// offer is the newest version of a HostSetup, from the cluster or from a file.
type offer struct {
	// candidate is what the node stores, and plans for, if it adopts this version.
	candidate adopted
	// turn is true if the node may adopt this version now: a roll-out lets only some nodes change at once.
	turn bool
	// err says why this version cannot be read or adopted.
	err error
}

// fromCluster reads the companion's file. It returns the offers by name, and the deleted HostSetups whose work the node may undo now.
// A nil map means that the offers are unknown, and an empty map that there are none.
func fromCluster(stateDir string) (offers map[string]offer, mayUndo []string, err error) {
	desired, err := setupfiles.DesiredFile.Read(stateDir)
	if desired == nil { // The file cannot be read, or it is missing, which is no error.
		return nil, nil, err
	}
	offers = map[string]offer{}
	for _, in := range desired.Setups {
		// Problem is set if the companion could not tell whether the HostSetup selects this node. Decode returns it as the error.
		s, err := hostplan.Decode(in.Name, in.Spec, in.Problem)
		offers[in.Name] = offer{candidate: adopted{Version: in.Version, Spec: s.Spec}, turn: in.Turn, err: err}
	}
	return offers, desired.Restore, nil
}

// fromFiles returns the HostSetups that could be read in a file or directory. If it also returns an error, the map may be incomplete, so
// the caller must not take a missing HostSetup for deleted.
func fromFiles(path string) (map[string]offer, error) {
	files, err := yamlfile.ManifestFiles(path, maxFiles)
	if err != nil {
		return nil, err
	}
	offers := map[string]offer{}
	budget := yamlfile.NewBudget(yamlfile.FewValues) // It limits the YAML values in all the files together, to bound memory.
	var errs []error
	for _, file := range files {
		// Treat an empty file as an error. An editor or a shell empties a file before writing it, and taking that for a deletion would
		// destroy VFs.
		if info, err := os.Stat(file); err == nil && info.Size() == 0 {
			errs = append(errs, fmt.Errorf("%s is empty; to delete its HostSetups, remove it or leave a comment in it", file))
			continue
		}
		documents, err := budget.ReadFile(file)
		if err != nil {
			errs = append(errs, err)
		}
		for _, document := range documents {
			name, spec, err := decode(document)
			if other, taken := offers[name]; err == nil && taken {
				err = document.Refuse("metadata.name", "is taken by "+other.candidate.File)
			}
			if err != nil {
				errs = append(errs, err)
				continue
			}
			candidate := adopted{Version: setupfiles.Version{Name: name}, File: file, Spec: spec}
			offers[name] = offer{candidate: candidate, turn: true} // A file is part of no roll-out.
		}
	}
	if len(errs) > maxMessages {
		errs = errs[:maxMessages]
	}
	return offers, errors.Join(errs...)
}

// decode returns the name and the spec of a valid HostSetup.
func decode(document *yamlfile.Document) (string, setup.Spec, error) {
	name, spec, err := yamlfile.DecodeObject[setup.Spec](document, policy.Domain+"/v1alpha1", "HostSetup")
	if err != nil {
		return name, spec, err
	}
	if faults := setup.Validate(name, &spec); len(faults) > 0 {
		return name, spec, document.Refuse(faults[0].Field, faults[0].Reason)
	}
	return name, spec, nil
}

package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const spdxMediaType = "application/spdx+json"

// An sbom is a software bill of materials, which lists what the image is made of, as an SPDX 2.3 document.
type sbom struct {
	SPDXVersion   string             `json:"spdxVersion"`
	DataLicense   string             `json:"dataLicense"`
	ID            string             `json:"SPDXID"`
	Name          string             `json:"name"`
	Namespace     string             `json:"documentNamespace"`
	CreationInfo  spdxCreation       `json:"creationInfo"`
	Packages      []spdxPackage      `json:"packages"`
	Relationships []spdxRelationship `json:"relationships"`

	// ids maps a package's URL (purl), such as pkg:golang/stdlib@1.26.0, to its ID in the document.
	ids map[string]string
}

type spdxCreation struct {
	Created  string   `json:"created"`
	Creators []string `json:"creators"`
}

type spdxPackage struct {
	ID               string          `json:"SPDXID"`
	Name             string          `json:"name"`
	Version          string          `json:"versionInfo"`
	DownloadLocation string          `json:"downloadLocation"`
	FilesAnalyzed    bool            `json:"filesAnalyzed"`
	ExternalRefs     []spdxReference `json:"externalRefs"`
}

type spdxReference struct {
	Category string `json:"referenceCategory"`
	Type     string `json:"referenceType"`
	Locator  string `json:"referenceLocator"`
}

type spdxRelationship struct {
	From string `json:"spdxElementId"`
	Type string `json:"relationshipType"`
	To   string `json:"relatedSpdxElement"`
}

// newSBOM lists the image's programs on each platform, and the modules that the linker has recorded in each.
func newSBOM(version string, digest v1.Hash, builds []build) ([]byte, error) {
	doc := sbom{
		SPDXVersion: "SPDX-2.3", DataLicense: "CC0-1.0", ID: "SPDXRef-DOCUMENT", Name: "nodefit-" + version,
		Namespace:    "urn:nodefit:sbom:" + rand.Text(),
		CreationInfo: spdxCreation{Created: time.Now().UTC().Format(time.RFC3339), Creators: []string{"Tool: nodefit-release-" + version}},
		ids:          map[string]string{},
	}
	image := doc.add("nodefit", version, "pkg:oci/nodefit@"+url.QueryEscape(digest.String()))
	doc.relate(doc.ID, "DESCRIBES", image)
	for _, b := range builds {
		for _, info := range b.programs {
			purl := goURL(info.Path, "v"+version) + "?goarch=" + b.platform.Architecture + b.platform.Variant
			program := doc.add(path.Base(info.Path), version, purl)
			doc.relate(image, "CONTAINS", program)
			doc.relate(program, "DEPENDS_ON", doc.addModule("stdlib", strings.TrimPrefix(info.GoVersion, "go")))
			for _, module := range info.Deps {
				if module.Replace != nil {
					module = module.Replace
				}
				doc.relate(program, "DEPENDS_ON", doc.addModule(module.Path, module.Version))
			}
		}
	}
	return json.MarshalIndent(doc, "", " ")
}

func goURL(module, version string) string {
	return "pkg:golang/" + module + "@" + url.QueryEscape(version)
}

func (s *sbom) addModule(module, version string) string {
	return s.add(module, version, goURL(module, version))
}

// add lists a package unless it is there already, and returns its ID.
func (s *sbom) add(name, version, purl string) string {
	if id, ok := s.ids[purl]; ok {
		return id
	}
	id := fmt.Sprint("SPDXRef-Package-", len(s.Packages))
	s.ids[purl] = id
	s.Packages = append(s.Packages, spdxPackage{
		ID: id, Name: name, Version: version, DownloadLocation: "NOASSERTION",
		ExternalRefs: []spdxReference{{Category: "PACKAGE-MANAGER", Type: "purl", Locator: purl}},
	})
	return id
}

func (s *sbom) relate(from, how, to string) {
	s.Relationships = append(s.Relationships, spdxRelationship{From: from, Type: how, To: to})
}

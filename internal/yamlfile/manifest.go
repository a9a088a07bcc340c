package yamlfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ObjectMeta is the metadata of a Kubernetes object, for programs that need only
// its name and cannot afford to import apimachinery.
type ObjectMeta struct {
	Name string `json:"name"`

	// The other fields are listed only because decoding refuses a field that it does not know.
	Namespace                  Ignored `json:"namespace"`
	GenerateName               Ignored `json:"generateName"`
	Labels                     Ignored `json:"labels"`
	Annotations                Ignored `json:"annotations"`
	UID                        Ignored `json:"uid"`
	SelfLink                   Ignored `json:"selfLink"`
	ResourceVersion            Ignored `json:"resourceVersion"`
	Generation                 Ignored `json:"generation"`
	CreationTimestamp          Ignored `json:"creationTimestamp"`
	DeletionTimestamp          Ignored `json:"deletionTimestamp"`
	DeletionGracePeriodSeconds Ignored `json:"deletionGracePeriodSeconds"`
	OwnerReferences            Ignored `json:"ownerReferences"`
	Finalizers                 Ignored `json:"finalizers"`
	ManagedFields              Ignored `json:"managedFields"`
}

// IsManifestName reports whether a file's name is that of a manifest, and
// not an editor's backup or a hidden entry, such as the ..data of a mounted ConfigMap.
func IsManifestName(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// ManifestFiles returns the manifests in a directory, of which there may be at most limit. Any other path is returned as it is.
func ManifestFiles(path string, limit int) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil // If Stat failed, the caller gets the error when it reads the file.
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && IsManifestName(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) > limit {
		return nil, fmt.Errorf("%s: has %d files, and the limit is %d", path, len(files), limit)
	}
	return files, nil
}

// DecodeObject decodes an object of one kind, as written or as saved by kubectl get. With an error it
// still returns what it could decode, unless the object is of another kind.
func DecodeObject[Spec any](d *Document, apiVersion, kind string) (name string, spec Spec, err error) {
	var object struct {
		APIVersion string     `json:"apiVersion"`
		Kind       string     `json:"kind"`
		Metadata   ObjectMeta `json:"metadata"`
		Spec       Spec       `json:"spec"`
		Status     Ignored    `json:"status"`
	}
	err = d.Decode(&object)
	kindIsKnown := err == nil || object.Kind != "" // After an error, an empty kind may just not have been decoded.
	if kindIsKnown && object.Kind != kind {
		return "", spec, d.Refuse("kind", fmt.Sprintf("is %q, and must be %s", object.Kind, kind))
	}
	if err == nil && object.APIVersion != apiVersion {
		err = d.Refuse("apiVersion", fmt.Sprintf("is %q, and must be %s", object.APIVersion, apiVersion))
	}
	return object.Metadata.Name, object.Spec, err
}

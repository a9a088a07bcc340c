package nodefitv1

// Revision grows with each release that changes this API, so that a plugin and a companion can tell which of them is behind.
// Releases before 0.3.0 send none.
const Revision = 1

// Skew says which program to upgrade, given their revisions, or returns "" if those are the same.
func Skew(plugin, companion int32) string {
	switch {
	case plugin < companion:
		return "the plugin is of an earlier release than the companion: upgrade nodefit-plugin on this node"
	case companion < plugin:
		return "the companion is of an earlier release than the plugin: upgrade the chart"
	}
	return ""
}

package setup

// State is how a HostSetup stands on one node.
type State string

const (
	// Pending means that the node has seen this version, and keeps the previous version until its turn.
	Pending State = "Pending"
	// Applying means that the host is being changed.
	Applying State = "Applying"
	// Waiting means that a change waits for the holders of the devices that it destroys.
	Waiting State = "Waiting"
	// Applied means that the host is as the HostSetup says.
	Applied State = "Applied"
	// Refused means that all is applied except for parts that the node refuses.
	Refused State = "Refused"
	// Failed means that a change has failed or hangs, or that the node cannot read this version.
	Failed State = "Failed"
)

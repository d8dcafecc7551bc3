package state

// Package state the type of each of the project's resources.
const Package = "proxk3s:index:"

const PluginType = "pulumi:providers:proxk3s"

const (
	PasswordType         = "random:index/randomPassword:RandomPassword"
	OwnerType, OwnerName = "random:index/randomId:RandomId", "owner"
)

// A protection is an empty, protected component that depends on all that it guards. Pulumi deletes dependents first,
// so a destroy fails on it before anything else is gone, while what it guards can still be changed and removed.
// Pulumi would not delete one that the program drops, so one that is lifted stays.
const ProtectionType, ProtectionName = Package + "Protection", "protection"

const (
	SettingsKey = "settings"
	// NameKey holds a step's name without its component's, which its URN does not tell apart.
	NameKey = "name"
)

// How a stack file's components are found in state. Users' state holds these, so they never change.
const (
	ClusterToken  = "proxk3s:index:K3sCluster"
	TemplateToken = "proxk3s:index:UbuntuTemplate"
	MachineToken  = "proxk3s:index:Machine"
	MachinesToken = "proxk3s:index:Machines"
	// ClusterName is not the cluster's own name, or renaming that would replace it.
	ClusterName  = "cluster"
	MachinesName = "machines"
	// KeySeed names the random value that a component's SSH key follows from.
	KeySeed = "ssh-seed"
)

package state

import (
	"cmp"
	"strings"
)

// renamedTypes maps the resource types of format 1 to those of format 2. A record is read under its new type, and gets
// an alias when its resource is next registered, so that Pulumi renames it and replaces nothing.
var renamedTypes = map[string]string{
	"Charter":     "ClusterState",
	"Roster":      "NodeRemoval",
	"Turn":        "NodeDrain",
	"Setup":       "NodeSetup",
	"Bond":        "EtcdMembership",
	"Member":      "NodeReady",
	"Intent":      "MachineState",
	"Claim":       "ProxmoxClaim",
	"Creation":    "ProxmoxVm",
	"Guest":       "ProxmoxBoot",
	"DomainClaim": "LibvirtClaim",
	"Domain":      "LibvirtDomain",
	"Tenancy":     "HostClaim",
}

// renamedChildren has the new names of the two resources that were named after their old types.
var renamedChildren = map[string]string{"Charter": "state", "Roster": "removal"}

// CurrentType gives today's name of a resource type that any release stored.
func CurrentType(token string) string {
	old, ours := strings.CutPrefix(token, Package)
	if renamed := renamedTypes[old]; ours && renamed != "" {
		return Package + renamed
	}
	return token
}

// current gives today's type and name of a stored child.
func (k childKey) current() childKey {
	return childKey{CurrentType(k.token), cmp.Or(renamedChildren[strings.TrimPrefix(k.token, Package)], k.name)}
}

// Alias is a type and a full name that a resource has in state.
type Alias struct{ Type, Name string }

// storedChild is the type and name that a child has in state, when it has another type or name today.
type storedChild struct {
	childKey
	fullName string
}

// Aliases returns the aliases that Pulumi needs to find a child that is stored under an older type or name. component
// is today's name of the child's component.
func (p *Prior) Aliases(token, fullName, component string) []Alias {
	key := keyOf(token, fullName, component)
	stored, found := p.renamed[key]
	if !found {
		return nil
	}
	aliases := []Alias{{stored.token, stored.fullName}}
	// If this run also moves the component, Pulumi derives the child's old URN from this form of its name.
	if derived := component + "-" + stored.name; stored.childKey != key && derived != stored.fullName {
		aliases = append(aliases, Alias{stored.token, derived})
	}
	return aliases
}

// HasAliases says whether any child is stored under an older type or name.
func (p *Prior) HasAliases() bool { return len(p.renamed) > 0 }

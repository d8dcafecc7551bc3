package config

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Rules are a platform's own defaults and checks for a stack. They do no I/O.
type Rules interface {
	Traits() Traits

	// DefaultStack fills in the defaults of the platform's own sections.
	DefaultStack(stack *spec.Stack)
	// IsDefault says whether the platform takes a pool that names none. If several do, the last one registered wins.
	IsDefault(stack spec.Stack, pool spec.Pool) bool
	// DefaultPool fills in the platform's defaults for a pool. A plain machine counts as a pool of one.
	DefaultPool(stack spec.Stack, pool *spec.Pool)
	// CompleteNode fills in the fields of a node or a plain machine that depend on the platform.
	CompleteNode(stack spec.Stack, node *Node)

	// CheckStack checks the platform's own sections. It is called for every stack.
	CheckStack(c *Checker)
	// CheckPool checks a pool or a plain machine that is on the platform. path is its key.
	CheckPool(c *Checker, path string, pool spec.Pool)
	// CheckNode checks one node or plain machine that is on the platform.
	CheckNode(c *Checker, node Node)
}

// Traits are the ways in which platforms differ, for the code that is common to all of them.
type Traits struct {
	Name spec.Platform
	// MakesVMs says that the stack creates the machines, and owns their disks.
	// Otherwise a pool lists machines that exist, and the stack only installs K3s on them.
	MakesVMs bool
	// HasVMIDs says that a VM is identified by a number, which any of the platform's hosts can look up.
	// Otherwise it is identified by its name, and only its own host knows of it.
	HasVMIDs bool
	// DeletesAllDisks says that deleting a VM also deletes the disks that somebody attached by hand.
	DeletesAllDisks bool
	// Migrates says that a VM can move to another host, and its disks to another datastore.
	Migrates bool
	// ErasesAfterClaim says that a rebuild is in the claim's record before the boot disk is replaced.
	ErasesAfterClaim bool

	// Keys are the keys of a pool or a machine that only this platform takes.
	Keys []string
	// FixedKeys are the settings that cannot change once a node has booted on this platform.
	FixedKeys []string

	// StartCommand gives the command that starts a VM on its host. A platform that makes VMs must set it.
	StartCommand func(name string, vmID int) string
}

var platforms []Rules

// Register adds a platform's rules. Package platform calls it.
func Register(rules Rules) { platforms = append(platforms, rules) }

func allRules() []Rules {
	if len(platforms) == 0 {
		panic("no platform is registered; import package platform/all")
	}
	return platforms
}

func rulesOf(name spec.Platform) Rules {
	for _, rules := range allRules() {
		if rules.Traits().Name == name {
			return rules
		}
	}
	return unknownPlatform{}
}

// TraitsOf gives the traits of a platform.
func TraitsOf(name spec.Platform) Traits { return rulesOf(name).Traits() }

// AllTraits gives the traits of every platform.
func AllTraits() (all []Traits) {
	for _, rules := range allRules() {
		all = append(all, rules.Traits())
	}
	return all
}

// PlatformNames lists the platforms. With onlyVMs it lists those that make VMs.
func PlatformNames(onlyVMs bool) (names []string) {
	for _, traits := range AllTraits() {
		if traits.MakesVMs || !onlyVMs {
			names = append(names, string(traits.Name))
		}
	}
	return names
}

// platformOf gives the platform that a pool names, or else its default.
func platformOf(stack spec.Stack, pool spec.Pool) spec.Platform {
	var fallback spec.Platform
	for _, rules := range allRules() {
		if rules.IsDefault(stack, pool) {
			fallback = rules.Traits().Name
		}
	}
	return cmp.Or(Lower(pool.Platform), fallback)
}

// unusedKeys are the keys of a pool or a machine that have no effect on a platform.
func unusedKeys(own Traits) (keys []string) {
	for _, other := range AllTraits() {
		if other.Name != own.Name {
			keys = append(keys, other.Keys...)
		}
	}
	for field := range reflect.TypeFor[spec.Pool]().Fields() {
		if !own.MakesVMs && field.Tag.Get("vm") != "" {
			keys = append(keys, jsonKey(field))
		}
	}
	return keys
}

func jsonKey(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

// unknownPlatform stands in for a misspelled platform name, so that the rest of its pool can still be checked.
type unknownPlatform struct{}

func (unknownPlatform) Traits() Traits                        { return Traits{MakesVMs: true} }
func (unknownPlatform) DefaultStack(*spec.Stack)              {}
func (unknownPlatform) IsDefault(spec.Stack, spec.Pool) bool  { return false }
func (unknownPlatform) DefaultPool(spec.Stack, *spec.Pool)    {}
func (unknownPlatform) CompleteNode(spec.Stack, *Node)        {}
func (unknownPlatform) CheckStack(*Checker)                   {}
func (unknownPlatform) CheckPool(*Checker, string, spec.Pool) {}
func (unknownPlatform) CheckNode(*Checker, Node)              {}

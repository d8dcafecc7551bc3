package platform

import (
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var registered []Platform

// Register adds a platform. Package all calls it for each.
func Register(p Platform) {
	registered = append(registered, p)
	config.Register(p)
}

// All lists the platforms, in the order of their registration.
func All() []Platform { return registered }

// Drivers has one driver for each platform.
type Drivers []Driver

// NewDrivers gives the drivers for one run of a stack that has its defaults.
func NewDrivers(stack spec.Stack, getenv func(string) string) (drivers Drivers) {
	for _, p := range registered {
		drivers = append(drivers, p.NewDriver(stack, getenv))
	}
	return drivers
}

// Of finds a platform's driver. It returns nil if no platform has this name.
func (d Drivers) Of(name spec.Platform) Driver {
	for _, driver := range d {
		if driver.Traits().Name == name {
			return driver
		}
	}
	return nil
}

// AddFootprint adds what identifies a declared machine: its address, and what its platform knows it by.
func AddFootprint(stack spec.Stack, n config.Node, footprint *state.Footprint) {
	for _, p := range registered {
		if p.Traits().Name == n.Pool.Platform {
			p.AddFootprint(stack, n, footprint)
		}
	}
	footprint.AddAddress(n.Address)
}

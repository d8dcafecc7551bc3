// Package state has what proxk3s stores, in Pulumi's state and on the machines, and reads it back.
//
// Users keep these records across releases, so every JSON key here is a stored format. A new field must be
// left out while it is empty, or an upgrade would update every resource. migrate.go has what changed between formats.
package state

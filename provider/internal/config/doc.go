// Package config works out what a stack means: it reads one, fills in its defaults, lists its problems, and
// derives its nodes with their K3s settings. It is plain Go, without Pulumi and without the network.
package config

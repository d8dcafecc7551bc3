package provider

import (
	"io"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// ReadStack reads and checks a Pulumi.<stack>.yaml without its passphrase, so each encrypted value
// becomes [spec.Unknown]. The stack has its defaults. What is wrong with its keys is a [spec.Problems].
func ReadStack(file io.Reader) (spec.Stack, error) { return config.Read(file) }

// StackFromConfig does as [ReadStack] with a program's config, in which each section is JSON under its full key.
func StackFromConfig(values map[string]string) (spec.Stack, error) { return config.FromConfig(values) }

// CheckStack finds all that is wrong with a stack by itself, offline. The error is a [spec.Problems].
func CheckStack(stack spec.Stack) error { return config.Check(config.WithDefaults(stack)).Err() }

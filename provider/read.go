package provider

import (
	"io"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// ReadStack reads and checks a Pulumi.<stack>.yaml without its passphrase, so each encrypted value becomes
// [spec.Unknown]. The stack is returned with its defaults. Mistakes in its keys are returned as [spec.Problems].
func ReadStack(file io.Reader) (spec.Stack, error) { return config.Read(file) }

// StackFromConfig is like [ReadStack], but reads a program's config, in which each section is JSON under its full key.
func StackFromConfig(values map[string]string) (spec.Stack, error) { return config.FromConfig(values) }

// CheckStackFile finds what Pulumi misreads in the text of a stack file, such as a bare no among Helm values.
// A program's config no longer shows that. The error is a [spec.Problems].
func CheckStackFile(text []byte) error { return config.CheckText(text) }

// CheckStack finds every problem that can be seen in the stack alone, offline. The error is a [spec.Problems].
func CheckStack(stack spec.Stack) error { return config.Check(config.WithDefaults(stack)).Err() }

// Package clitest tests the proxk3s command in a lab, from an empty Pulumi home to a running cluster.
package clitest

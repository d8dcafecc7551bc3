// Package packagetest uses proxk3s as users do, from outside the checkout: it installs the plugin and the Go module,
// and runs the examples in labs. The slow tests need the build tag soak.
package packagetest

// Package e2e holds the end-to-end tests. They use the product only as a user does, by editing a stack file and running
// Pulumi. They then check what Proxmox, the guests and Kubernetes show.
package e2e

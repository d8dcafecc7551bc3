// Package e2e holds the end-to-end tests. They drive the product only as a user does, by editing a
// stack file and running Pulumi, and judge it by what Proxmox, the guests and Kubernetes then show.
package e2e

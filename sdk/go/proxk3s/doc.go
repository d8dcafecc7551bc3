// Highly available K3s clusters on Proxmox VE, from nothing but an API token.
package proxk3s

package ssh_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh/sshtest"
)

func TestBootedDoesNotWaitForCloudInitBehindK3s(t *testing.T) {
	t.Parallel()
	m := sshtest.New(t)
	session := m.Login.Session()
	defer session.Close()
	m.Sh(`mkdir -p /run/cloud-init /var/lib/proxk3s; touch /run/cloud-init/enabled /var/lib/proxk3s/started /jobs
		echo 'case $1 in is-active) cat /k3s ;; list-jobs) cat /jobs ;; esac' >/systemctl`)
	for _, step := range []struct {
		change string
		booted bool
	}{
		{"echo active >/k3s", false},
		{"echo activating >/k3s", true}, // The config stage has no job, as on an image that masks it.
		{"echo 7 cloud-config.service start running >/jobs", false},
		{"touch /run/cloud-init/result.json", true},
	} {
		m.Sh(step.change)
		_, err := session.Booted(t.Context())
		require.Equal(t, step.booted, err == nil, "after %s: %v", step.change, err)
	}
}

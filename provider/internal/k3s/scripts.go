package k3s

import (
	_ "embed"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
)

// Download defines install_k3s and install_images, for a script that it is put in front of.
// They take the values version and url.
//
//go:embed scripts/download.sh
var Download shell.Script

var (
	//go:embed scripts/staged.sh
	stagedScript shell.Script
	//go:embed scripts/install.sh
	installScript shell.Script
	//go:embed scripts/state.sh
	stateScript shell.Script
	//go:embed scripts/start.sh
	startScript shell.Script
	//go:embed scripts/hold.sh
	holdScript shell.Script
	//go:embed scripts/patch.sh
	patchScript shell.Script
	//go:embed scripts/kubectl.sh
	kubectlScript shell.Script
	//go:embed scripts/request.sh
	requestScript shell.Script
	//go:embed scripts/knock.sh
	knockScript shell.Script
	//go:embed scripts/aside.sh
	asideScript shell.Script
	//go:embed scripts/reset.sh
	resetScript shell.Script
	//go:embed scripts/snapshot.sh
	snapshotScript shell.Script

	//go:embed scripts/snapshots.sh
	snapshotsScript shell.Script
	//go:embed scripts/backup.sh
	backupScript shell.Script
	//go:embed scripts/k3s.service
	serviceFile string
)

const readFileScript shell.Script = `cat "${in[path]}"`

// flag is a boolean as a script tests it.
func flag(set bool) string {
	if set {
		return "yes"
	}
	return ""
}

package guest

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Resources are the resource types that the plugin serves for this package.
var Resources = []resource.AnyType{nodeSetup}

var (
	// ReplaceLogins replaces the authorized keys and the password of a VM's login user. It takes the values user, keys
	// and password.
	//
	//go:embed scripts/own_logins.sh
	ReplaceLogins ssh.Script
	// AddLogins adds authorized keys to an existing machine, and keeps those that it has. It takes the values user and
	// keys.
	//
	//go:embed scripts/add_logins.sh
	AddLogins ssh.Script

	//go:embed scripts/writers.sh
	writersScript ssh.Script
	//go:embed scripts/move_folder.sh
	moveFolderScript ssh.Script
	//go:embed scripts/disks.sh
	disksScript ssh.Script
	//go:embed scripts/receive.sh
	receiveScript ssh.Script
	//go:embed scripts/setup.sh
	setupScript ssh.Script
)

// SetupInputs is what a guest's setup needs in addition to its plan.Node.
type SetupInputs struct {
	Uploads Uploads           `json:"uploads,omitempty"`
	Proxy   map[string]string `json:"proxy,omitempty"`
	// Keys are the public keys that the stack itself gives a plain machine.
	Keys []string `json:"keys,omitempty"`
}

type setupSpec struct {
	// Rollout makes the setup run again in each rollout, to undo what was edited by hand.
	Rollout  int      `json:"roll"`
	Revision int      `json:"edition"`
	Keys     []string `json:"keys,omitempty"`
}

type setupParams struct {
	SetupInputs
	Host  ssh.Host                 `json:"host"`
	Setup config.Setup             `json:"setup"`
	Disks map[string]spec.DataDisk `json:"disks,omitempty"`
}

var nodeSetup = resource.Type[setupSpec, setupParams, resource.None]{
	Name: "NodeSetup",
	Run: func(
		ctx context.Context, _ *resource.Record[setupSpec, resource.None], _ setupSpec, params setupParams,
	) (resource.None, error) {
		if err := params.run(ctx); err != nil {
			return resource.None{}, fmt.Errorf("%s: setting up: %w", params.Host.Name, err)
		}
		return resource.None{}, nil
	},
}

// Setup registers the resource that gives a running guest its disks, files, packages and scripts.
func Setup(
	scope *resource.Scope,
	n *plan.Node,
	host pulumix.Output[ssh.Host],
	inputs SetupInputs,
	opts ...pulumi.ResourceOption,
) resource.Registered[resource.None] {
	params := setupParams{SetupInputs: inputs, Setup: n.Setup, Disks: n.Disks}
	params.Setup.Files = nil // The files are among the uploads.
	want := setupSpec{Rollout: n.Drain.Rollout, Revision: n.Drain.Setup.Number, Keys: inputs.Keys}
	return nodeSetup.Register(scope, n.Name, want, pulumix.Apply(host, func(host ssh.Host) setupParams {
		params.Host = host
		return params
	}), opts...)
}

// LastRollout returns the rollout that a guest's setup last ran for, or 0.
func LastRollout(prior *state.Prior, name string) int {
	if last := nodeSetup.Last(prior, name); last != nil {
		return last.Spec.Rollout
	}
	return 0
}

// SetupMatches says whether state has the NodeSetup that came before this NodeReady.
func SetupMatches(prior *state.Prior, name string, ready state.NodeReady) bool {
	last := nodeSetup.Last(prior, name)
	return last != nil && last.Spec.Rollout == ready.Rollout && last.Spec.Revision == ready.Setups
}

const setupTimeout = 2 * time.Hour

// run mounts the disks first, because files may be placed on them. It sends files before it installs packages, because
// the files may be apt sources.
func (s setupParams) run(ctx context.Context) error {
	session := s.Host.Session()
	defer session.Close()
	values := s.values()
	first := writersScript + moveFolderScript + disksScript
	if len(s.Keys) > 0 {
		first = ReplaceLogins + first
	}
	output, err := session.Run(ctx, setupTimeout, first, values)
	if err != nil {
		return err
	}
	for line := range strings.Lines(output) {
		if warning, found := strings.CutPrefix(strings.TrimSpace(line), "warning: "); found {
			resource.Warn(ctx, "%s: %s", s.Host.Name, warning)
		}
	}
	if err := s.Uploads.send(ctx, session); err != nil {
		return err
	}
	resource.Progress(ctx, "installing packages and running scripts")
	_, err = session.Run(ctx, setupTimeout, ssh.Apt+setupScript, values)
	return err
}

func (s setupParams) values() ssh.Values {
	values := ssh.Values{
		"user": s.Host.User, "keys": strings.Join(slices.Concat(s.Keys, s.Setup.Keys), "\n"), "password": "",
		"packages": strings.Join(s.Setup.Packages, " "), "setup": s.Setup.Script,
		"commands": strconv.Itoa(len(s.Setup.FirstBoot)),
		"disks":    "", "files": "", "sysctls": "",
	}
	maps.Copy(values, s.Proxy)
	for name, disk := range s.Disks {
		if disk.Mount != "" {
			values["disks"] += fmt.Sprintln(state.Serial(name), disk.Mount)
		}
	}
	for path, upload := range s.Uploads {
		values["files"] += fmt.Sprintln(upload.Mode, upload.Owner, path)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Setup.Sysctls)) {
		values["sysctls"] += fmt.Sprintf("%s=%s\n", name, s.Setup.Sysctls[name])
	}
	for i, command := range s.Setup.FirstBoot {
		values[strconv.Itoa(i)] = command
	}
	return values
}

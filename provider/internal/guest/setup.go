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

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{setup}

var (
	// OwnLogins hands a VM's login user to the stack. It takes the values user, keys and password.
	//
	//go:embed scripts/own_logins.sh
	OwnLogins shell.Script
	// AddLogins lets keys log in to an existing machine, beside its own. It takes the values user and keys.
	//
	//go:embed scripts/add_logins.sh
	AddLogins shell.Script

	//go:embed scripts/writers.sh
	writersScript shell.Script
	//go:embed scripts/takeover.sh
	takeoverScript shell.Script
	//go:embed scripts/disks.sh
	disksScript shell.Script
	//go:embed scripts/receive.sh
	receiveScript shell.Script
	//go:embed scripts/setup.sh
	setupScript shell.Script
)

// Outfit is what a guest is given beside what its node says.
type Outfit struct {
	Uploads Uploads           `json:"uploads,omitempty"`
	Proxy   map[string]string `json:"proxy,omitempty"`
	// Keys are a plain machine's from the stack itself.
	Keys []string `json:"keys,omitempty"`
}

type setupWant struct {
	// Roll is there because each roll must undo what was edited by hand.
	Roll    int      `json:"roll"`
	Edition int      `json:"edition"`
	Keys    []string `json:"keys,omitempty"`
}

type setupUsing struct {
	Outfit
	Host  shell.Host               `json:"host"`
	Setup resolve.Setup            `json:"setup"`
	Disks map[string]spec.DataDisk `json:"disks,omitempty"`
}

var setup = step.Kind[setupWant, setupUsing, step.None]{
	Name: "Setup",
	Run: func(ctx context.Context, _ *step.Record[setupWant, step.None], _ setupWant, using setupUsing) (step.None, error) {
		if err := using.run(ctx); err != nil {
			return step.None{}, fmt.Errorf("%s: setting up: %w", using.Host.Name, err)
		}
		return step.None{}, nil
	},
}

// Setup registers the step that gives a running guest its disks, files, packages and scripts.
func Setup(scope *step.Scope, n *plan.Node, host pulumix.Output[shell.Host], outfit Outfit, opts ...pulumi.ResourceOption) step.Step[step.None] {
	using := setupUsing{Outfit: outfit, Setup: n.Setup, Disks: n.Disks}
	using.Setup.Files = nil // They are among the uploads.
	want := setupWant{Roll: n.Turn.Roll, Edition: n.Turn.Setup.Number, Keys: outfit.Keys}
	return setup.Register(scope, n.Name, want, pulumix.Apply(host, func(host shell.Host) setupUsing {
		using.Host = host
		return using
	}), opts...)
}

// LastRoll is the one that a guest's setup last ran for, or 0.
func LastRoll(past *step.Past, name string) int {
	if last := setup.Last(past, name); last != nil {
		return last.Want.Roll
	}
	return 0
}

const setupTimeout = 2 * time.Hour

// run mounts disks first, since files may lie on them, and sends files before packages, since they may be apt's sources.
func (s setupUsing) run(ctx context.Context) error {
	session := s.Host.Session()
	defer session.Close()
	values := s.values()
	first := writersScript + takeoverScript + disksScript
	if len(s.Keys) > 0 {
		first = OwnLogins + first
	}
	said, err := session.Run(ctx, setupTimeout, first, values)
	if err != nil {
		return err
	}
	for line := range strings.Lines(said) {
		if warning, is := strings.CutPrefix(strings.TrimSpace(line), "warning: "); is {
			step.Warn(ctx, "%s: %s", s.Host.Name, warning)
		}
	}
	if err := s.Uploads.send(ctx, session); err != nil {
		return err
	}
	step.Status(ctx, "installing packages and running scripts")
	_, err = session.Run(ctx, setupTimeout, shell.Apt+setupScript, values)
	return err
}

func (s setupUsing) values() shell.Values {
	values := shell.Values{
		"user": s.Host.User, "keys": strings.Join(slices.Concat(s.Keys, s.Setup.Keys), "\n"), "password": "",
		"packages": strings.Join(s.Setup.Packages, " "), "setup": s.Setup.Script, "commands": strconv.Itoa(len(s.Setup.FirstBoot)),
		"disks": "", "files": "", "sysctls": "",
	}
	maps.Copy(values, s.Proxy)
	for name, disk := range s.Disks {
		if disk.Mount != "" {
			values["disks"] += fmt.Sprintln(plan.Serial(name), disk.Mount)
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

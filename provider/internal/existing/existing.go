// Package existing takes machines that something else made into use, and gives them back.
package existing

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{tenancy}

var (
	//go:embed scripts/inspect.sh
	inspectScript shell.Script
	//go:embed scripts/occupy.sh
	occupyScript shell.Script
	//go:embed scripts/uninstall.sh
	uninstallFile string
)

// uninstaller stays on the machine, for when the stack can no longer reach it.
const uninstaller = "/usr/local/sbin/proxk3s-uninstall"

const scriptTimeout = 10 * time.Minute

func markOf(owner, name string) string { return owner + "/" + name }

type terms struct {
	Owner string    `json:"owner"`
	Slot  plan.Slot `json:"slot"`
	// Login is kept for the day that the machine is no longer in the stack file.
	Login shell.Host `json:"login"`
	Wipe  bool       `json:"wipe,omitempty"`
}

// tenancy is recorded before K3s is installed, and is what uninstalls it.
var tenancy = step.Kind[terms, time.Duration, guest.Booted]{
	Name:   "Tenancy",
	Sealed: []string{"login"},
	Run: func(ctx context.Context, last *step.Record[terms, guest.Booted], want terms, timeout time.Duration) (guest.Booted, error) {
		booted := guest.Booted{HostKey: want.Login.HostKey, Addresses: []string{want.Slot.Found.Address}}
		if last != nil && last.Want.Slot.Incarnation == want.Slot.Incarnation {
			return booted, nil
		}
		if last != nil {
			old := last.Want
			if old.Wipe = want.Wipe; old.Login.HostKey == want.Login.HostKey {
				old.Login = want.Login
			}
			// Under another key, the machine at that address is a new installation.
			if old.Login.HostKey == want.Login.HostKey || old.Slot.Found.Address != want.Slot.Found.Address {
				if err := old.vacate(ctx); err != nil {
					return booted, err
				}
			}
		}
		return booted, want.occupy(ctx, timeout)
	},
	Delete: func(ctx context.Context, last step.Record[terms, guest.Booted]) error { return last.Want.vacate(ctx) },
}

func (t terms) values() shell.Values {
	return shell.Values{"mark": markOf(t.Owner, t.Login.Name), "uninstaller": uninstaller, "text": uninstallFile, "user": t.Login.User}
}

func (t terms) occupy(ctx context.Context, timeout time.Duration) error {
	session := t.Login.Session()
	defer session.Close()
	need, err := session.Run(ctx, scriptTimeout, occupyScript, t.values())
	if err == nil && need == "reboot" {
		step.Status(ctx, "rebooting, to turn the memory cgroup on")
		if err = session.Reboot(ctx, timeout); err == nil {
			need, err = session.Run(ctx, scriptTimeout, occupyScript, t.values())
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: preparing it: %w", t.Login.Name, err)
	case need != "":
		return fmt.Errorf("%s: its memory cgroup is still off after a reboot; see that its kernel gets what cmdline.txt says", t.Login.Name)
	}
	return nil
}

// vacate uninstalls K3s. A machine that cannot be logged in to holds nothing up.
func (t terms) vacate(ctx context.Context) error {
	session := t.Login.Session()
	defer session.Close()
	if _, err := session.Try(ctx, ":", nil); err != nil && ctx.Err() == nil {
		step.Warn(ctx, "K3s is left on %s: %v; when it is back, run %s there, or it may rejoin its cluster", t.Login.Name, err, uninstaller)
		return nil
	}
	values := t.values()
	if values["wipe"] = ""; t.Wipe || plan.Named(os.Getenv(plan.EraseVariable), t.Login.Name) {
		values["wipe"] = "--wipe"
	}
	step.Status(ctx, "uninstalling K3s")
	const script = `alone; [[ $(cat /var/lib/proxk3s/mark 2>/dev/null) != "${in[mark]}" ]] || bash -c "${in[text]}" uninstall ${in[wipe]}`
	if _, err := session.Run(ctx, scriptTimeout, script, values); err != nil {
		return fmt.Errorf("%s: uninstalling K3s: %w", t.Login.Name, err)
	}
	return nil
}

// Maker registers existing machines as an owner's.
func Maker(owner string) guest.Maker {
	return func(scope *step.Scope, n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		host.HostKey = Pinned(host, n.Slot)
		want := terms{Owner: owner, Slot: n.Slot, Login: host, Wipe: n.Pool.Wipe}
		return tenancy.Register(scope, n.Name, want, pulumix.Val(time.Duration(n.Pool.ReadyTimeout)), step.After(after)).Got
	}
}

// Pinned is the host key that is declared, or else the one from the first contact.
func Pinned(declared shell.Host, slot plan.Slot) string {
	key, _ := shell.ParseHostKey(declared.HostKey)
	return cmp.Or(key, slot.Found.HostKey)
}

// Recall adds what earlier runs recorded of a node's machine, and returns how they logged in to it.
func Recall(past *step.Past, name string, applied *plan.Applied) (login shell.Host) {
	if last := tenancy.Last(past, name); last != nil {
		applied.Slot, applied.Machine = &last.Want.Slot, &plan.Machine{Incarnation: last.Want.Slot.Incarnation}
		applied.Address, applied.Wipes, login = last.Want.Slot.Found.Address, last.Want.Wipe, last.Want.Login
		if applied.Turn != nil {
			applied.Address = applied.Turn.Address
		}
	}
	return login
}

// Names lists the nodes of which state has a tenancy.
func Names(past *step.Past) []string { return slices.Sorted(maps.Keys(tenancy.All(past))) }

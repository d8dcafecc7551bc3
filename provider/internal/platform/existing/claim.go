package existing

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

var (
	//go:embed scripts/mark.sh
	markScript ssh.Script
	//go:embed scripts/claim.sh
	claimScript ssh.Script
	//go:embed scripts/cgroup.sh
	cgroupScript ssh.Script
	//go:embed scripts/uninstall.sh
	uninstallFile string
)

const (
	noteScript    ssh.Script = `echo "${in[record]}" | put $notes/record.json 644`
	releaseScript ssh.Script = `"${in[uninstaller]}" ${in[wipe]}`
)

// uninstaller stays on the machine, for when the stack can no longer reach it.
const uninstaller = "/usr/local/sbin/proxk3s-uninstall"

const scriptTimeout = 10 * time.Minute

func markOf(owner, name string) string { return owner + "/" + name }

// howToUninstall minds that the uninstaller of 0.1.0, which a machine has until it has a record, deletes through
// mounts.
func howToUninstall(hasRecord bool) string {
	if hasRecord {
		return "run " + uninstaller + " there, which keeps its volumes"
	}
	return "disable K3s there, reboot, unmount all that is mounted below /var/lib/rancher/k3s, and then run " +
		uninstaller
}

type claimSpec struct {
	Owner     string          `json:"owner"`
	Placement state.Placement `json:"slot"`
	// Login is kept for the day that the machine is no longer in the stack file.
	Login  ssh.Host             `json:"login"`
	Wipe   bool                 `json:"wipe,omitempty"`
	Record *state.MachineRecord `json:"record,omitempty"`
	// Uninstaller digests that script, so that a new one reaches the machine without a roll.
	Uninstaller string `json:"uninstaller,omitempty"`
}

type claimParams struct {
	platform.Decision
	Timeout time.Duration `json:"timeout"`
}

// claim is recorded before K3s is installed, and is what uninstalls it.
var claim = resource.Type[claimSpec, claimParams, guest.Booted]{
	Name:       "HostClaim",
	SecretKeys: []string{"login"},
	Run: func(
		ctx context.Context, last *resource.Record[claimSpec, guest.Booted], want claimSpec, params claimParams,
	) (guest.Booted, error) {
		var err error
		switch {
		case want.Login.HostKey == "": // The steps that follow would log in to whatever answers.
			err = errors.New("its host key is not known; see that it answers, or give it a hostKey")
		case params.NeedsDisk && last != nil && last.Spec.elsewhere(want):
			former := last.Spec
			former.Wipe = want.Wipe
			err = former.release(ctx, func(found *state.MachineRecord) bool {
				erase, _ := params.Erasure.Confirm(found, params.Record) // If not, it is spared with a warning.
				return erase
			})
		}
		if err == nil && (params.NeedsDisk || params.Seen) {
			err = want.apply(ctx, params)
		}
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: %w", want.Login.Name, err)
		}
		return want.booted(), nil
	},
	Delete: func(ctx context.Context, last resource.Record[claimSpec, guest.Booted]) error {
		name := last.Spec.Login.Name
		if err := last.Spec.release(ctx, func(found *state.MachineRecord) bool {
			return found == nil || found.Node == name
		}); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	},
}

func (t claimSpec) booted() guest.Booted {
	return guest.Booted{HostKey: t.Login.HostKey, Addresses: []string{t.Placement.HostInfo.Address}}
}

// elsewhere says that a node moves to another machine. Under another key alone, the machine was installed again.
func (t claimSpec) elsewhere(next claimSpec) bool {
	return t.Login.HostKey != next.Login.HostKey && t.Placement.HostInfo.Address != next.Placement.HostInfo.Address
}

// change runs a script if the machine's papers are still as they were found, or as the script leaves them.
func (t claimSpec) change(
	ctx context.Context, session *ssh.Session, script ssh.Script, found, next markFiles, erase bool,
) error {
	values := ssh.Values{
		"foundMark": found.mark, "foundRecord": found.text, "mark": next.mark, "record": next.text,
		"changed":     state.ErrChanged.Error(),
		"uninstaller": uninstaller, "text": uninstallFile, "user": t.Login.User, "wipe": "", "erase": "", "unused": "",
	}
	if t.Wipe || plan.Named(os.Getenv(plan.EraseVariable), t.Login.Name) {
		values["wipe"] = "--wipe"
	}
	if erase {
		values["erase"] = "yes"
	}
	if next.record().DiskUnused() {
		values["unused"] = "yes"
	}
	said, err := session.Run(ctx, scriptTimeout, markScript+script, values)
	if said != "" {
		resource.Warn(ctx, "%s: %s", t.Login.Name, said)
	}
	return err
}

// apply gives the machine its mark, its record and the uninstaller, and for a rebuild uninstalls K3s.
func (t claimSpec) apply(ctx context.Context, params claimParams) error {
	session := t.Login.Session()
	defer session.Close()
	output, err := session.Run(ctx, lookTimeout, readScript, nil)
	if err != nil {
		return err
	}
	found, mark := parseMarkFiles(output), markOf(t.Owner, t.Login.Name)
	record, erase, err := decide(params.Decision, found, mark)
	if err != nil {
		return err
	}
	if erase {
		resource.Progress(ctx, "uninstalling K3s")
	}
	next := markFiles{mark, state.EncodeRecord(record)}
	if err := t.change(ctx, session, claimScript, found, next, erase); err != nil || !record.DiskUnused() {
		return err
	}
	if err := enableCgroup(ctx, session, params.Timeout); err != nil {
		return err
	}
	return t.change(ctx, session, noteScript, next, markFiles{
		mark, state.EncodeRecord(record.InUse(t.Login.HostKey)),
	}, false)
}

// decide gives the record to write on a machine as it is now, and says whether K3s is to be uninstalled first.
func decide(
	decision platform.Decision, found markFiles, mark string,
) (record state.MachineRecord, erase bool, err error) {
	want, has := decision.Record, found.record()
	switch {
	case found.mark == "" && decision.NeedsDisk:
		return want.Replacing(nil), false, nil
	case found.mark != mark:
		return record, false, state.ErrChanged
	}
	erase, err = decision.Erasure.Confirm(has, want)
	switch {
	case err != nil:
		return record, false, err
	case erase:
		// What was never in use has no K3s of the stack's, so all that is there is somebody else's.
		return want.Replacing(has), !has.DiskUnused(), nil
	case decision.NeedsDisk && has == nil:
		return record, false, state.ErrChanged
	}
	return want.Over(has), false, nil
}

func enableCgroup(ctx context.Context, session *ssh.Session, timeout time.Duration) error {
	need, err := session.Run(ctx, scriptTimeout, cgroupScript, nil)
	if err == nil && need == "reboot" {
		resource.Progress(ctx, "rebooting, to turn the memory cgroup on")
		err = session.Reboot(ctx, timeout)
		if err == nil {
			need, err = session.Run(ctx, scriptTimeout, cgroupScript, nil)
		}
	}
	if err == nil && need != "" {
		return errors.New(
			"its memory cgroup is still off after a reboot; see that its kernel gets what cmdline.txt says")
	}
	return err
}

// release uninstalls K3s, if the machine has the mark and may agrees to its record. One that cannot be logged in to
// holds nothing up.
func (t claimSpec) release(ctx context.Context, may func(*state.MachineRecord) bool) error {
	session := t.Login.Session()
	defer session.Close()
	found, err := readMarkFiles(ctx, session)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		resource.Warn(ctx, "K3s is left on %s: %v; when it is back, %s", t.Login.Name, err,
			howToUninstall(t.Record != nil))
		return nil
	case found.mark == "":
		return nil
	case found.mark != markOf(t.Owner, t.Login.Name) || !may(found.record()):
		resource.Warn(ctx, "the host at %s is no longer %s as the stack knew it, and was spared",
			t.Login.Address, t.Login.Name)
		return nil
	}
	resource.Progress(ctx, "uninstalling K3s")
	if err := t.change(ctx, session, releaseScript, found, markFiles{}, true); err != nil {
		return fmt.Errorf("uninstalling K3s: %w", err)
	}
	return nil
}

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
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

var (
	//go:embed scripts/papers.sh
	papersScript shell.Script
	//go:embed scripts/occupy.sh
	occupyScript shell.Script
	//go:embed scripts/cgroup.sh
	cgroupScript shell.Script
	//go:embed scripts/uninstall.sh
	uninstallFile string
)

const (
	noteScript   shell.Script = `echo "${in[record]}" | put $notes/record.json 644`
	vacateScript shell.Script = `"${in[uninstaller]}" ${in[wipe]}`
)

// uninstaller stays on the machine, for when the stack can no longer reach it.
const uninstaller = "/usr/local/sbin/proxk3s-uninstall"

const scriptTimeout = 10 * time.Minute

func markOf(owner, name string) string { return owner + "/" + name }

// howToUninstall minds that the uninstaller of 0.1.0, which a machine has until it has a record, deletes through mounts.
func howToUninstall(hasRecord bool) string {
	if hasRecord {
		return "run " + uninstaller + " there, which keeps its volumes"
	}
	return "disable K3s there, reboot, unmount all that is mounted below /var/lib/rancher/k3s, and then run " + uninstaller
}

type terms struct {
	Owner string    `json:"owner"`
	Slot  plan.Slot `json:"slot"`
	// Login is kept for the day that the machine is no longer in the stack file.
	Login  shell.Host   `json:"login"`
	Wipe   bool         `json:"wipe,omitempty"`
	Record *plan.Record `json:"record,omitempty"`
	// Uninstaller digests that script, so that a new one reaches the machine without a roll.
	Uninstaller string `json:"uninstaller,omitempty"`
}

type tenancyUsing struct {
	guest.Belief
	Timeout time.Duration `json:"timeout"`
}

// tenancy is recorded before K3s is installed, and is what uninstalls it.
var tenancy = step.Kind[terms, tenancyUsing, guest.Booted]{
	Name:   "Tenancy",
	Sealed: []string{"login"},
	Run: func(ctx context.Context, last *step.Record[terms, guest.Booted], want terms, using tenancyUsing) (guest.Booted, error) {
		var err error
		switch {
		case want.Login.HostKey == "": // The steps that follow would log in to whatever answers.
			err = errors.New("its host key is not known; see that it answers, or give it a hostKey")
		case using.Fresh && last != nil && last.Want.elsewhere(want):
			former := last.Want
			former.Wipe = want.Wipe
			err = former.vacate(ctx, func(found *plan.Record) bool {
				erase, _ := using.Erasure.Confirm(found, using.Record) // If not, it is spared with a warning.
				return erase
			})
		}
		if err == nil && (using.Fresh || using.Seen) {
			err = want.occupy(ctx, using)
		}
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: %w", want.Login.Name, err)
		}
		return want.booted(), nil
	},
	Delete: func(ctx context.Context, last step.Record[terms, guest.Booted]) error {
		name := last.Want.Login.Name
		if err := last.Want.vacate(ctx, func(found *plan.Record) bool { return found == nil || found.Node == name }); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	},
}

func (t terms) booted() guest.Booted {
	return guest.Booted{HostKey: t.Login.HostKey, Addresses: []string{t.Slot.Found.Address}}
}

// elsewhere says that a node moves to another machine. Under another key alone, the machine was installed anew.
func (t terms) elsewhere(next terms) bool {
	return t.Login.HostKey != next.Login.HostKey && t.Slot.Found.Address != next.Slot.Found.Address
}

// change runs a script if the machine's papers are still as they were found, or as the script leaves them.
func (t terms) change(ctx context.Context, session *shell.Session, script shell.Script, found, next papers, erase bool) error {
	values := shell.Values{
		"foundMark": found.mark, "foundRecord": found.text, "mark": next.mark, "record": next.text, "changed": plan.ErrChanged.Error(),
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
	said, err := session.Run(ctx, scriptTimeout, papersScript+script, values)
	if said != "" {
		step.Warn(ctx, "%s: %s", t.Login.Name, said)
	}
	return err
}

// occupy gives the machine its mark, its record and the uninstaller, and for a rebuild uninstalls K3s.
func (t terms) occupy(ctx context.Context, using tenancyUsing) error {
	session := t.Login.Session()
	defer session.Close()
	output, err := session.Run(ctx, lookTimeout, readScript, nil)
	if err != nil {
		return err
	}
	found, mark := parsePapers(output), markOf(t.Owner, t.Login.Name)
	record, erase, err := decide(using.Belief, found, mark)
	if err != nil {
		return err
	}
	if erase {
		step.Status(ctx, "uninstalling K3s")
	}
	next := papers{mark, guest.EncodeRecord(record)}
	if err := t.change(ctx, session, occupyScript, found, next, erase); err != nil || !record.DiskUnused() {
		return err
	}
	if err := enableCgroup(ctx, session, using.Timeout); err != nil {
		return err
	}
	return t.change(ctx, session, noteScript, next, papers{mark, guest.EncodeRecord(record.InUse(t.Login.HostKey))}, false)
}

// decide gives the record to write on a machine as it is now, and says whether K3s is to be uninstalled first.
func decide(belief guest.Belief, found papers, mark string) (record plan.Record, erase bool, err error) {
	want, has := belief.Record, found.record()
	switch {
	case found.mark == "" && belief.Fresh:
		return want.Replacing(nil), false, nil
	case found.mark != mark:
		return record, false, plan.ErrChanged
	}
	switch erase, err = belief.Erasure.Confirm(has, want); {
	case err != nil:
		return record, false, err
	case erase:
		// What was never in use has no K3s of the stack's, so all that is there is somebody else's.
		return want.Replacing(has), !has.DiskUnused(), nil
	case belief.Fresh && has == nil:
		return record, false, plan.ErrChanged
	}
	return want.Over(has), false, nil
}

func enableCgroup(ctx context.Context, session *shell.Session, timeout time.Duration) error {
	need, err := session.Run(ctx, scriptTimeout, cgroupScript, nil)
	if err == nil && need == "reboot" {
		step.Status(ctx, "rebooting, to turn the memory cgroup on")
		if err = session.Reboot(ctx, timeout); err == nil {
			need, err = session.Run(ctx, scriptTimeout, cgroupScript, nil)
		}
	}
	if err == nil && need != "" {
		return errors.New("its memory cgroup is still off after a reboot; see that its kernel gets what cmdline.txt says")
	}
	return err
}

// vacate uninstalls K3s, if the machine has the mark and may agrees to its record. One that cannot be logged in to holds nothing up.
func (t terms) vacate(ctx context.Context, may func(*plan.Record) bool) error {
	session := t.Login.Session()
	defer session.Close()
	found, err := glance(ctx, session)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		step.Warn(ctx, "K3s is left on %s: %v; when it is back, %s", t.Login.Name, err, howToUninstall(t.Record != nil))
		return nil
	case found.mark == "":
		return nil
	case found.mark != markOf(t.Owner, t.Login.Name) || !may(found.record()):
		step.Warn(ctx, "the host at %s is no longer %s as the stack knew it, and was spared", t.Login.Address, t.Login.Name)
		return nil
	}
	step.Status(ctx, "uninstalling K3s")
	if err := t.change(ctx, session, vacateScript, found, papers{}, true); err != nil {
		return fmt.Errorf("uninstalling K3s: %w", err)
	}
	return nil
}

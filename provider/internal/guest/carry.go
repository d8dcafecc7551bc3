package guest

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// A rebuild keeps folders of the boot disk by packing them onto a carry disk, as one tar archive without a file system.
//
// While the machine's record says that the boot disk is unused, the carry disk has the only copy. But a record can be
// lost, so a boot disk that has the folders also has a file that says so, and then that keeps Unpack from acting.

const carryTimeout = 12 * time.Hour

var (
	// StopK3s ends K3s and its pods.
	StopK3s = writersScript + "stop_k3s; rm -f $stopped\n"

	//go:embed scripts/carry.sh
	carryScript ssh.Script
)

// Carry is what a rebuild keeps of a boot disk.
type Carry struct {
	Paths []string `json:"paths"`
	// Login is that of the old boot disk.
	Login   ssh.Host      `json:"login"`
	Timeout time.Duration `json:"timeout"`
}

// Pack stops K3s and its pods, writes the folders to a carry disk, and checks the copy. Empty folders need no disk.
// setDisk deletes any carry disk that the machine has, and adds a new one unless its size is 0. It may reboot it.
func (c Carry) Pack(ctx context.Context, setDisk func(gibibytes int) error) error {
	if err := c.pack(ctx, setDisk); err != nil {
		return fmt.Errorf("saving its volumes, so its boot disk was not replaced: %w; fix that, "+
			"or to lose them, run once with %s=%s", err, plan.EraseVariable, c.Login.Name)
	}
	return nil
}

func (c Carry) pack(ctx context.Context, setDisk func(gibibytes int) error) error {
	run := func(step ssh.Script) (string, error) {
		session := c.Login.Session()
		defer session.Close()
		if err := AwaitBoot(ctx, session, c.Timeout, nil); err != nil {
			return "", err
		}
		return carry(ctx, session, step, ssh.Values{"paths": strings.Join(c.Paths, "\n")})
	}
	// The disk of an earlier try is about to be deleted, and may have the only copy.
	output, err := run("[[ ! -b $device ]] || unpack; claim; measure")
	if err != nil {
		return err
	}
	size, err := strconv.Atoi(output)
	if err != nil {
		return err
	}
	if size == 0 {
		return setDisk(0)
	}
	resource.Progress(ctx, "copying %d MiB off its boot disk", size>>20)
	if err := setDisk((size+size/8)>>30 + 2); err != nil {
		return err
	}
	_, err = run(StopK3s + "pack")
	return err
}

// Unpack puts the contents of a machine's carry disk on its boot disk, unless that has them. unused says that
// the machine's record proves the boot disk to be new.
func Unpack(ctx context.Context, login ssh.Host, unused bool) error {
	session := login.Session()
	defer session.Close()
	resource.Progress(ctx, "copying its volumes to the new boot disk")
	values := ssh.Values{}
	if unused {
		values["unused"] = "yes"
	}
	if _, err := carry(ctx, session, "unpack", values); err != nil {
		return fmt.Errorf("%s: copying its volumes to the new boot disk: %w", login.Name, err)
	}
	return nil
}

func carry(ctx context.Context, session *ssh.Session, step ssh.Script, values ssh.Values) (string, error) {
	values["serial"] = state.CarrySerial
	return session.Run(ctx, carryTimeout, carryScript+step, values)
}

// Package virsh controls a libvirt host through virsh only. It needs no root, only a member of the group libvirt.
package virsh

import (
	"context"
	_ "embed"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// Runner runs a script once, where virsh is, and returns its standard output.
type Runner interface {
	Try(ctx context.Context, script ssh.Script, values ssh.Values) (string, error)
}

// Host is a libvirt host.
type Host struct {
	Runner Runner
	// URI is what virsh connects to, such as qemu:///system.
	URI string
}

var (
	//go:embed scripts/common.sh
	commonScript ssh.Script
	//go:embed scripts/check.sh
	checkScript ssh.Script
)

const scriptTimeout = 10 * time.Minute

// Check reports every problem that it finds, unless libvirt answers and all these pools,
// networks and bridges are active.
func (h Host) Check(ctx context.Context, pools, networks, bridges []string) error {
	lines := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "\n")
	}
	problems, err := h.run(ctx, checkScript, ssh.Values{
		"pools": lines(pools), "networks": lines(networks), "bridges": lines(bridges),
	})
	if err == nil && problems != "" {
		err = errors.New(problems)
	}
	return err
}

func (h Host) run(ctx context.Context, script ssh.Script, values ssh.Values) (string, error) {
	return h.runWithin(ctx, scriptTimeout, script, values)
}

func (h Host) runWithin(
	ctx context.Context, timeout time.Duration, script ssh.Script, values ssh.Values,
) (string, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	all := ssh.Values{"uri": h.URI}
	maps.Copy(all, values)
	output, err := h.Runner.Try(limited, commonScript+script, all)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("gave up after %s: %w", timeout, err)
	}
	return strings.TrimSpace(output), err
}

// do runs a script whose output is not needed.
func (h Host) do(ctx context.Context, script ssh.Script, values ssh.Values) error {
	_, err := h.run(ctx, script, values)
	return err
}

// read runs a script that prints XML elements, and decodes them into the fields of result.
func (h Host) read(ctx context.Context, script ssh.Script, values ssh.Values, result any) error {
	output, err := h.run(ctx, script, values)
	if err != nil {
		return err
	}
	if err := xml.Unmarshal([]byte("<all>"+output+"</all>"), result); err != nil {
		return fmt.Errorf("reading what virsh printed: %w", err)
	}
	return nil
}

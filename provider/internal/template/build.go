package template

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	//go:embed scripts/bake.sh
	bakeScript shell.Script
	//go:embed scripts/seal.sh
	sealScript shell.Script
)

const (
	builderUser = "proxk3s-builder"
	bakeTimeout = 2 * time.Hour
)

// edition is one template VM: the original or a copy.
type edition struct {
	Title pve.Title `json:"title"`
	Host  string    `json:"host"`
	// Recipe digests all that the template's contents depend on.
	Recipe string `json:"recipe"`
	// Attempt is raised to make it again after it was deleted, or left half made.
	Attempt int `json:"attempt,omitempty"`
}

// notes name the recipe, so that what Proxmox has can be told from what state says.
func (e edition) notes() string {
	return fmt.Sprintf("%s from recipe %s.\n\n%s", vm.TemplateNotes, e.Recipe, e.Title.Notes())
}

// is says whether Proxmox has this edition already. A VM becomes a template only once it is finished.
func (e edition) is(held pve.Holding) bool {
	return held.Standing == pve.Ours && held.VM.Host == e.Host && held.Config.IsTemplate() && strings.Contains(held.Config["description"], e.Recipe)
}

type buildUsing struct {
	Name     string        `json:"name"`
	Template spec.Template `json:"template"`
	Network  spec.Network  `json:"network"`
	Shelf    shelf         `json:"shelf"`
}

// build goes from image to template in one step, as a sealed builder cannot be logged in to again.
// After a failure it starts over.
var build = step.Kind[edition, buildUsing, step.None]{
	Name: "TemplateBuild",
	Run: func(ctx context.Context, _ *step.Record[edition, step.None], want edition, using buildUsing) (step.None, error) {
		if err := runBuild(ctx, want, using); err != nil {
			return step.None{}, fmt.Errorf("building template %d: %w", want.Title.VMID, err)
		}
		return step.None{}, nil
	},
}

func runBuild(ctx context.Context, want edition, using buildUsing) error {
	client, t := pve.From(ctx), using.Template
	held, err := client.Settle(ctx, want.Title)
	if err != nil || want.is(held) {
		return err
	}
	// The old template stays until the new image is here.
	image, err := using.Shelf.stock(ctx, client, resolve.SourceImage(t))
	if err != nil {
		return err
	}
	if err := client.Vacate(ctx, want.Title); err != nil {
		return err
	}

	step.Status(ctx, "importing the image")
	host := shell.Host{
		Name: "the builder", Address: t.BuildAddress, Bastion: using.Network.Bastion,
		User: builderUser, PrivateKey: shell.DeriveKey(rand.Text()),
	}
	builder, err := client.Create(ctx, want.Host, want.Title.VMID, builderConfig(want, using, image, host))
	if err != nil {
		return err
	}
	if err := builder.Grow(ctx, "scsi0", int(t.Disk)); err != nil {
		return err
	}
	if err := builder.Start(ctx); err != nil {
		return err
	}
	if err := provision(ctx, builder, host, t); err != nil {
		return err
	}

	step.Status(ctx, "converting to a template")
	if err := builder.Shutdown(ctx, false); err != nil {
		return err
	}
	if err := builder.Configure(ctx, pve.Params{"delete": "ciuser,sshkeys,ipconfig0,nameserver"}); err != nil {
		return err
	}
	return builder.Convert(ctx)
}

func builderConfig(want edition, using buildUsing, image string, host shell.Host) pve.Params {
	t := using.Template
	hardware := plan.Hardware{Cores: 2, CPUType: "host", Memory: 2048}
	hardware.Connect([]resolve.Link{{NIC: spec.NIC{Address: t.BuildAddress}, On: using.Network}})
	config := vm.Changes(pve.Config{}, plan.Hardware{}, hardware)
	maps.Copy(config, vm.FromImage(image, t.Datastore, host))
	config["name"], config["description"] = using.Name, want.notes()
	return config
}

// firstBootTimeout is how long the builder may stay silent before it is booted a second time.
const firstBootTimeout = 4 * time.Minute

// scanBuilder takes the host key that answers first, since the image has no guest agent yet.
func scanBuilder(ctx context.Context, builder pve.VM, host shell.Host) (key string, err error) {
	scan := func(ctx context.Context) (err error) {
		key, err = host.ScanKey(ctx)
		return err
	}
	step.Status(ctx, "waiting for %s to boot", host.Address)
	if err = poll.Until(ctx, firstBootTimeout, scan); err == nil || ctx.Err() != nil {
		return key, err
	}
	// Where the initrd took an address by DHCP, as Ubuntu 26.04's may, ours applies only from the second boot.
	if err = errors.Join(builder.Shutdown(ctx, true), builder.Start(ctx)); err == nil {
		err = poll.Until(ctx, firstBootTimeout, scan)
	}
	if err != nil {
		err = fmt.Errorf("waiting for the builder to boot: %w; check its console in Proxmox, and that buildAddress is free and can be reached from here", err)
	}
	return key, err
}

func provision(ctx context.Context, builder pve.VM, host shell.Host, t spec.Template) (err error) {
	if host.HostKey, err = scanBuilder(ctx, builder, host); err != nil {
		return err
	}
	session := host.Session()
	defer session.Close()
	if err := guest.AwaitBoot(ctx, session, time.Duration(resolve.DefaultTimeout), nil); err != nil {
		return err
	}

	step.Status(ctx, "installing packages and running scripts")
	ctx, cancel := context.WithTimeout(ctx, bakeTimeout)
	defer cancel()
	if _, err := session.Try(ctx, shell.Apt+k3s.Download+bakeScript, bakeValues(t)); err != nil {
		return err
	}
	_, err = session.Try(ctx, shell.Apt+sealScript, shell.Values{"user": host.User})
	return err
}

func bakeValues(t spec.Template) shell.Values {
	values := shell.Values{
		"packages": strings.Join(append([]string{"qemu-guest-agent"}, t.Packages...), "\n"),
		"timezone": t.Timezone, "locale": t.Locale, "keyboard": t.Keyboard,
		"scripts": strconv.Itoa(len(t.Scripts)), "version": "", "images": "",
	}
	maps.Copy(values, resolve.ProxyEnvironment(t.Proxy))
	for i, script := range t.Scripts {
		values[strconv.Itoa(i)] = strings.ReplaceAll(script, "\r\n", "\n")
	}
	if t.K3s != nil {
		values["version"], values["url"] = string(t.K3s.Version), resolve.ReleaseURL(t.K3s.Version, t.K3s.Mirror)
		if t.K3s.Images {
			values["images"] = "yes"
		}
	}
	return values
}

type copyUsing struct {
	Name     string    `json:"name"`
	Original pve.Title `json:"original"`
}

// duplicate makes a copy of the template on another host.
var duplicate = step.Kind[edition, copyUsing, step.None]{
	Name: "TemplateCopy",
	Run: func(ctx context.Context, _ *step.Record[edition, step.None], want edition, using copyUsing) (step.None, error) {
		client := pve.From(ctx)
		held, err := client.Settle(ctx, want.Title)
		if err != nil || want.is(held) {
			return step.None{}, err
		}
		original, err := client.Own(ctx, using.Original)
		if err == nil {
			err = client.Vacate(ctx, want.Title)
		}
		var clone pve.VM
		if err == nil {
			step.Status(ctx, "copying to %s", want.Host)
			clone, err = original.VM.CopyTo(ctx, want.Host, want.Title.VMID, using.Name, want.notes())
		}
		if err == nil {
			err = clone.Convert(ctx)
		}
		if err != nil {
			err = fmt.Errorf("copying template %d to %s: %w", using.Original.VMID, want.Host, err)
		}
		return step.None{}, err
	},
}

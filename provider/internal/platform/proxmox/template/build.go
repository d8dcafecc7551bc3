package template

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	//go:embed scripts/bake.sh
	bakeScript ssh.Script
	//go:embed scripts/seal.sh
	sealScript ssh.Script
)

const (
	builderUser = "proxk3s-builder"
	// scriptTimeout bounds each Command on the builder.
	scriptTimeout = "2h"
)

// templateVM is one template VM: the original or a copy.
type templateVM struct {
	OwnerRef pve.OwnerRef `json:"title"`
	Host     string       `json:"host"`
	// Recipe is the digest of all settings that the template's contents depend on.
	Recipe string `json:"recipe"`
	// Attempt is raised to build the VM again after it was deleted or left unfinished.
	Attempt int `json:"attempt,omitempty"`
}

// notes returns the VM's notes. They name the recipe, so that a run can see what Proxmox has without trusting state.
func (v templateVM) notes() string {
	return fmt.Sprintf("%s from recipe %s.\n\n%s", proxmox.TemplateNotes, v.Recipe, v.OwnerRef.Notes())
}

// matches says whether Proxmox already has this template, with this recipe and on this host. A VM becomes a template
// only once it is finished.
func (v templateVM) matches(found pve.VMStatus) bool {
	return found.Presence == plan.Owned && found.VM.Host == v.Host && v.hasRecipeOf(found)
}

// hasRecipeOf says whether a VM is a finished template with the same recipe.
func (v templateVM) hasRecipeOf(found pve.VMStatus) bool {
	return found.Config.IsTemplate() && strings.Contains(found.Config["description"], v.Recipe)
}

type buildParams struct {
	// Sealed says that both Commands have run on the builder that this run started.
	Sealed bool `json:"sealed,omitempty"`
}

// build shuts the sealed builder down, and converts it to a template.
var build = resource.Type[templateVM, buildParams, resource.None]{
	Name: "TemplateBuild",
	Run: func(
		ctx context.Context, _ *resource.Record[templateVM, resource.None], want templateVM, params buildParams,
	) (resource.None, error) {
		if err := convert(ctx, want, params.Sealed); err != nil {
			return resource.None{}, fmt.Errorf("building template %d: %w", want.OwnerRef.VMID, err)
		}
		return resource.None{}, nil
	},
}

func convert(ctx context.Context, want templateVM, sealed bool) error {
	found, err := pve.From(ctx).RequireOwned(ctx, want.OwnerRef)
	if err != nil || want.matches(found) {
		return err
	}
	if !sealed {
		return errors.New("its builder was not provisioned in this run; run `pulumi up` without --target or --exclude")
	}
	resource.Progress(ctx, "converting to a template")
	if err := found.VM.Shutdown(ctx, false); err != nil {
		return err
	}
	// Only now do the notes name the recipe, so that a builder which somebody converts by hand is not taken for
	// finished.
	finished := pve.Params{"delete": "ciuser,sshkeys,ipconfig0,nameserver", "description": want.notes()}
	if err := found.VM.Configure(ctx, finished); err != nil {
		return err
	}
	return found.VM.Convert(ctx)
}

// registerBuild registers the resources that make the template: a TemplateBuilder, a Command that provisions it, a
// Command that seals it, and the TemplateBuild that converts it.
//
// Nobody can log in to a sealed builder, so a build that failed starts over with a new builder. Once the template
// exists, the first three resources stay as state has them. If state lacks any of them, only the TemplateBuild is
// registered.
func (p *Plan) registerBuild(
	scope *resource.Scope, want templateVM, params builderParams, after pulumi.ResourceOption,
) pulumi.Resource {
	name := strconv.Itoa(want.OwnerRef.VMID)
	last := builder.Last(p.prior, name)
	recorded := last != nil && hasCommand(p.prior, "provision-"+name) && hasCommand(p.prior, "seal-"+name)
	if !p.Builds && !recorded {
		return build.Register(scope, name, want, pulumix.Val(buildParams{}), after).Resource
	}
	unlessBuilding := func(inputs ...string) pulumi.ResourceOption {
		if p.Builds {
			return pulumi.Composite()
		}
		return pulumi.IgnoreChanges(inputs)
	}

	attempt := builderSpec{OwnerRef: want.OwnerRef, Attempt: 1}
	if last != nil {
		attempt.Attempt = last.Spec.Attempt + 1
	}
	params.Want = want
	started := builder.Register(scope, name, attempt, pulumix.Val(params), after, unlessBuilding("want"))

	refuseRun := pulumi.Composite()
	if !p.Builds {
		refuseRun = scope.RefuseCreate("commands of "+want.OwnerRef.Mark(),
			errors.New("the template is finished, so its Commands cannot run again; "+
				"run `pulumi up` without replacing them, after `pulumi state untaint` if one is tainted. To build it "+
				"again, raise its rebuild"))
	}
	// Each script ends by printing its builder's host key. That shows which builder a Command in state has run on.
	run := func(command string, script ssh.Script, values ssh.Values, after pulumi.Resource) *remote.Command {
		line, _ := params.login(builderStatus{}).CommandFor(script, values)
		input := pulumix.Apply(started.Status, func(b builderStatus) string {
			values["hostKey"] = b.HostKey
			_, input := params.login(b).CommandFor(script+`echo "${in[hostKey]}"`, values)
			return input
		})
		return guest.Command(scope, command+"-"+name, params.connection(started.Status), line,
			pulumix.Cast[pulumi.StringOutput](input),
			resource.After(after), refuseRun, unlessBuilding("connection", "create", "stdin"),
			pulumi.Timeouts(&pulumi.CustomTimeouts{Create: scriptTimeout, Update: scriptTimeout}))
	}
	provision := run("provision", ssh.Apt+k3s.Download+bakeScript, bakeValues(params.Template), started.Resource)
	if scope.Err() != nil {
		return started.Resource
	}
	seal := run("seal", ssh.Apt+sealScript, ssh.Values{"user": builderUser}, provision)
	if scope.Err() != nil {
		return started.Resource
	}
	sealed := pulumix.Apply3(started.Status, provision.Stdout, seal.Stdout,
		func(b builderStatus, provisioned, sealed string) buildParams {
			ranThere := strings.Contains(provisioned, b.HostKey) && strings.Contains(sealed, b.HostKey)
			return buildParams{Sealed: b.Attempt == attempt.Attempt && ranThere}
		})
	return build.Register(scope, name, want, sealed, resource.After(seal)).Resource
}

func hasCommand(prior *state.Prior, name string) bool {
	return slices.Contains(prior.Children(guest.CommandType), name)
}

func bakeValues(t spec.Template) ssh.Values {
	values := ssh.Values{
		"packages": strings.Join(append([]string{"qemu-guest-agent"}, t.Packages...), "\n"),
		"timezone": t.Timezone, "locale": t.Locale, "keyboard": t.Keyboard,
		"scripts": strconv.Itoa(len(t.Scripts)), "version": "", "images": "",
	}
	maps.Copy(values, config.ProxyEnvironment(t.Proxy))
	for i, script := range t.Scripts {
		values[strconv.Itoa(i)] = strings.ReplaceAll(script, "\r\n", "\n")
	}
	if t.K3s != nil {
		values["version"], values["url"] = string(t.K3s.Version), config.ReleaseURL(t.K3s.Version, t.K3s.Mirror)
		if t.K3s.Images {
			values["images"] = "yes"
		}
	}
	return values
}

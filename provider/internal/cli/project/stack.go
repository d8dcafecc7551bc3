package project

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// read runs a Pulumi command on a stack. If stack is "", it uses the selected one.
func (p *Project) read(ctx context.Context, stack string, args ...string) ([]byte, error) {
	if !p.hasBackend() {
		return nil, errors.New("no Pulumi backend is set up; run `proxk3s init`, or `pulumi login`")
	}
	return p.run(ctx, "", append(args, "--stack="+stack)...)
}

// Selected is the stack that Pulumi uses when none is named.
func (p *Project) Selected(ctx context.Context) (string, error) {
	name, err := p.read(ctx, "", "stack", "--show-name")
	return strings.TrimSpace(string(name)), err
}

// Config returns what a stack declares, secrets included. If the error is a spec.Problems, the result has what could be
// read.
func (p *Project) Config(ctx context.Context, stack string) (spec.Stack, error) {
	output, err := p.read(ctx, stack, "config", "--show-secrets", "--json")
	if err != nil {
		return spec.Stack{}, err
	}
	var listed map[string]struct{ Value string }
	if err := json.Unmarshal(output, &listed); err != nil {
		return spec.Stack{}, fmt.Errorf("reading what `pulumi config` printed: %w", err)
	}
	values := map[string]string{}
	for key, entry := range listed {
		values[key] = entry.Value
	}
	return config.FromConfig(values)
}

// State is a stack's state, as a run of the program would find it.
func (p *Project) State(ctx context.Context, stack string) (state.Stack, error) {
	output, err := p.read(ctx, stack, "stack", "export", "--show-secrets")
	if err != nil {
		return nil, err
	}
	return parseState(output)
}

func parseState(export []byte) (state.Stack, error) {
	var exported struct {
		Deployment struct{ Resources []apitype.ResourceV3 }
	}
	if err := json.Unmarshal(export, &exported); err != nil {
		return nil, fmt.Errorf("reading what `pulumi stack export` printed: %w", err)
	}
	stored := state.Stack{}
	for _, resource := range exported.Deployment.Resources {
		if !resource.Delete {
			stored[resource.URN] = struct{ Outputs any }{unwrapSecrets(resource.Outputs)}
		}
	}
	return stored, nil
}

// unwrapSecrets replaces each secret in exported state with its plain value.
func unwrapSecrets(value any) any {
	switch value := value.(type) {
	case []any:
		for i, each := range value {
			value[i] = unwrapSecrets(each)
		}
	case map[string]any:
		if text, shown := value["plaintext"].(string); shown && value[sig.Key] == sig.Secret {
			var inner any
			_ = json.Unmarshal([]byte(text), &inner) // Pulumi wrote it as JSON.
			return unwrapSecrets(inner)
		}
		for key, each := range value {
			value[key] = unwrapSecrets(each)
		}
	}
	return value
}

// EnsureBackend logs in to a local backend if Pulumi has none, and returns its URL. Otherwise it returns "".
func (p *Project) EnsureBackend(ctx context.Context) (string, error) {
	if p.hasBackend() {
		return "", nil
	}
	// Pulumi expands the tilde to the account's home folder, whatever the environment says.
	url := "file://" + filepath.ToSlash(cmp.Or(os.Getenv("PULUMI_HOME"), "~"))
	_, err := p.run(ctx, "", "login", url)
	return url, err
}

// Create makes and selects a stack with this file, and adds the token to it, encrypted. If it
// fails, it leaves nothing behind.
func (p *Project) Create(ctx context.Context, stack string, text []byte, token spec.Secret) error {
	path := p.File(stack)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Close())
	if err == nil {
		_, err = p.run(ctx, "", "stack", "init", "--stack="+stack)
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	_, err = p.run(ctx, string(token), "config", "set", "--secret", "--path", "proxmox.apiToken", "--stack="+stack)
	if err != nil {
		_, removeErr := p.run(context.WithoutCancel(ctx), "", "stack", "rm", "--yes", "--stack="+stack)
		return errors.Join(err, removeErr)
	}
	return nil
}

// Up runs `pulumi up` with extra environment variables. Call it after the stack has been read, so that the passphrase
// is known.
func (p *Project) Up(ctx context.Context, stack string, progress io.Writer, variables ...string) error {
	// Pulumi gets Ctrl-C from the terminal. It must not be killed, so that it can save its state.
	command := p.command(context.WithoutCancel(ctx), "up", "--yes", "--skip-preview",
		"--suppress-outputs", "--stack="+stack)
	command.Stdout, command.Stderr, command.Env = progress, progress, append(command.Env, variables...)
	if err := command.Run(); err != nil {
		return fmt.Errorf("pulumi up: %w", err)
	}
	return nil
}

package lab

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// makeProject makes the scratch project look like the checkout. Files that Pulumi writes to are copied, and
// the rest are linked.
func (l *Lab) makeProject(ctx context.Context) error {
	if l.options.Bare {
		return nil
	}
	entries, err := os.ReadDir(l.parts.checkout)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); !slices.Contains([]string{".git", "bin", "Pulumi.yaml", "stacks"}, name) {
			if err := os.Symlink(filepath.Join(l.parts.checkout, name), filepath.Join(l.Dir, name)); err != nil {
				return err
			}
		}
	}
	stacks := os.DirFS(filepath.Join(l.parts.first.source, "stacks"))
	if err := os.CopyFS(filepath.Join(l.Dir, "stacks"), stacks); err != nil {
		return err
	}
	if err := l.use(l.parts.first); err != nil {
		return err
	}
	return l.initStack(ctx, "lab")
}

// usePrebuilt edits a Pulumi.yaml to run executables instead of compiling them.
func (p product) usePrebuilt(source []byte) ([]byte, error) {
	type object = map[string]any
	project := object{}
	if err := yaml.Unmarshal(source, &project); err != nil {
		return nil, err
	}
	project["runtime"] = object{"name": "go", "options": object{"binary": p.program}}
	project["plugins"] = object{"providers": []object{{"name": "proxk3s", "path": filepath.Dir(p.plugin)}}}
	return yaml.Marshal(project)
}

// StackFile returns the path of a stack's file in the scratch project.
func (l *Lab) StackFile(stack string) string {
	return filepath.Join(l.Dir, "stacks", "Pulumi."+stack+".yaml")
}

// Edits set keys of a stack file by dotted path, without the k3s: prefix. nil removes a key.
type Edits map[string]any

// EditStack changes a stack's file.
func (l *Lab) EditStack(stack string, edits Edits) error {
	type object = map[string]any
	text, err := os.ReadFile(l.StackFile(stack))
	if err != nil {
		return err
	}
	var file object
	if err := yaml.Unmarshal(text, &file); err != nil {
		return err
	}
	for path, value := range edits {
		keys := strings.Split("k3s:"+path, ".")
		parent := file["config"].(object)
		for _, key := range keys[:len(keys)-1] {
			if parent[key] == nil {
				parent[key] = object{}
			}
			parent = parent[key].(object)
		}
		parent[keys[len(keys)-1]] = value
		if value == nil {
			delete(parent, keys[len(keys)-1])
		}
	}
	text, err = yaml.Marshal(file)
	if err != nil {
		return err
	}
	return os.WriteFile(l.StackFile(stack), text, 0o644)
}

// AddStack makes another stack from the text of its file, and gives it the lab's token and CA. The
// stack "lab" stays selected.
func (l *Lab) AddStack(ctx context.Context, stack, file string) error {
	if err := os.WriteFile(l.StackFile(stack), []byte(file), 0o644); err != nil {
		return err
	}
	return l.initStack(ctx, stack, "--no-select")
}

func (l *Lab) initStack(ctx context.Context, stack string, flags ...string) error {
	set := []string{"config", "set", "--stack", stack, "--path"}
	for _, step := range []struct {
		args  []string
		stdin string
	}{
		{append([]string{"stack", "init", stack}, flags...), ""},
		{slices.Concat(set, []string{"--secret", "k3s:proxmox.apiToken"}), l.Token},
		{slices.Concat(set, []string{"--plaintext", "k3s:proxmox.caCert"}), string(l.PVE.CACert())},
	} {
		cmd := l.Command(ctx, "pulumi", step.args...)
		cmd.Stdin = strings.NewReader(step.stdin)
		if _, err := output(cmd, "pulumi", step.args...); err != nil {
			return err
		}
	}
	return nil
}

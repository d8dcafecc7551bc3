package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/declared"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/language"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
	"github.com/proxk3s/pulumi-proxk3s/stacks"
)

const (
	projectFile = "Pulumi.yaml"
	schemaFile  = "proxk3s.schema.json"
)

const projectText = `# On a machine that has not run this project yet, first run: proxk3s install
name: %s
description: A K3s cluster
runtime:
  name: %s
  options:
    version: %s # To upgrade, run the new release's: proxk3s pin
`

// ignored are the files with secrets that the manual has a user write.
var ignored = []string{"/backups/", ".pulumi/", "kubeconfig", "*.kubeconfig", "/key", "ssh_key", "token.txt"}

// ForNewStack returns the project that a new stack goes in: the one of proxk3s that the working directory is part of,
// or else a new one in that directory. A new one is not written until Write.
func ForNewStack() (*Project, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(here)
	if err != nil {
		return nil, err
	}
	found, err := Find()
	switch {
	case errors.Is(err, ErrNoProject), len(entries) == 0:
	case err != nil || found.HasStackFiles():
		return found, err
	case found.dir == here:
		return nil, fmt.Errorf("this folder holds the Pulumi project %s, and nothing was written; "+
			"run `proxk3s init` in an empty folder, or add the component K3sCluster to that project", found.settings.Name)
	}
	settings := &workspace.Project{
		Name:    spec.Project,
		Runtime: workspace.NewProjectRuntimeInfo(language.Name, map[string]any{"version": provider.Version}),
	}
	if moved, _ := filepath.Glob(filepath.Join(declared.CloneStacks, "Pulumi.*.yaml")); len(moved) > 0 {
		settings.StackConfigDir = declared.CloneStacks
	}
	return &Project{dir: here, settings: settings, unwritten: true}, nil
}

// IsNew says whether the project has yet to be written.
func (p *Project) IsNew() bool { return p.unwritten }

// Write writes a new project's files, and installs the runtime. undo removes the files that it made.
func (p *Project) Write() (undo func(), err error) {
	var made []string
	undo = func() {
		for _, path := range made {
			_ = os.Remove(path) // What is left is a project without a stack, which does no harm.
		}
	}
	if !p.unwritten {
		return undo, p.Prepare()
	}
	text := fmt.Appendf(nil, projectText, spec.Project, language.Name, provider.Version)
	if p.settings.StackConfigDir != "" {
		text = fmt.Appendf(text, "stackConfigDir: %s\n", p.settings.StackConfigDir)
	}
	for name, content := range map[string][]byte{projectFile: text, schemaFile: stacks.Schema, ".gitignore": nil} {
		path := filepath.Join(p.dir, name)
		if writeErr := writeNew(path, content); writeErr == nil {
			made = append(made, path)
		} else if !errors.Is(writeErr, os.ErrExist) {
			err = errors.Join(err, writeErr)
		}
	}
	if err = errors.Join(err, p.ignoreSecrets(), language.Install()); err != nil {
		undo()
	}
	return undo, err
}

// writeNew fails if the file exists.
func writeNew(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// ignoreSecrets adds the lines that .gitignore lacks.
func (p *Project) ignoreSecrets() error {
	path := filepath.Join(p.dir, ".gitignore")
	text, err := os.ReadFile(path)
	missing := slices.DeleteFunc(slices.Clone(ignored), func(line string) bool {
		return slices.Contains(strings.Fields(string(text)), line)
	})
	if err != nil || len(missing) == 0 {
		return err
	}
	if len(text) > 0 {
		text = append(text, '\n')
	}
	text = fmt.Appendf(text, "# These hold the cluster's keys.\n%s\n", strings.Join(missing, "\n"))
	return os.WriteFile(path, text, 0o644)
}

// schemaComment is the first line of a stack file, which gives editors its keys.
func (p *Project) schemaComment() string {
	schema := "schema.json" // A clone has it beside its stacks.
	if p.HasOwnRuntime() {
		schema, _ = filepath.Rel(filepath.Join(p.dir, p.settings.StackConfigDir), filepath.Join(p.dir, schemaFile))
	}
	return "# yaml-language-server: $schema=" + filepath.ToSlash(schema) + "\n"
}

package project

import (
	"errors"
	"os"
	"path/filepath"

	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/language"
	"github.com/proxk3s/pulumi-proxk3s/stacks"
)

// HasOwnRuntime says whether the project has no code, and is run by the release of proxk3s that it pins.
func (p *Project) HasOwnRuntime() bool { return p.settings.Runtime.Name() == language.Name }

// Pinned is the release that a project with our own runtime pins.
func (p *Project) Pinned() string { return language.Pinned(p.settings.Runtime.Options()) }

// CheckPin fails if the project pins another release than this one.
func (p *Project) CheckPin() error {
	if !p.HasOwnRuntime() {
		return nil
	}
	return language.CheckPin(p.Pinned())
}

// Prepare makes sure that Pulumi can run the project, as far as this release can see to that.
func (p *Project) Prepare() error {
	if err := p.CheckPin(); err != nil || !p.HasOwnRuntime() {
		return err
	}
	return language.Install()
}

// Pin moves the project to this release. It keeps the rest of Pulumi.yaml, with its comments.
func (p *Project) Pin() error {
	if !p.HasOwnRuntime() {
		return errors.New("only a project that `proxk3s init` wrote has a pin; upgrade this one's checkout or SDK")
	}
	text, err := os.ReadFile(p.file)
	var document yaml.Node
	if err == nil {
		err = yaml.Unmarshal(text, &document)
	}
	if err != nil {
		return err
	}
	runtime := child(document.Content[0], "runtime")
	child(runtime, "name").SetString(language.Name)
	child(child(runtime, "options"), "version").SetString(provider.Version)
	edited, err := encodeYAML(&document)
	if err := errors.Join(err, language.Install()); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(p.file, edited, 0o644), os.WriteFile(filepath.Join(p.dir, schemaFile), stacks.Schema, 0o644))
}

// child returns the value of a key, and adds the key if it is missing.
func child(parent *yaml.Node, key string) *yaml.Node {
	if parent.Kind != yaml.MappingNode {
		*parent = yaml.Node{Kind: yaml.MappingNode}
	}
	for i := 0; i < len(parent.Content); i += 2 {
		if parent.Content[i].Value == key {
			return parent.Content[i+1]
		}
	}
	value := &yaml.Node{}
	parent.Content = append(parent.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"
)

// Project is the Pulumi project whose config keys hold a Stack.
const Project = "k3s"

// MaxFileSize is the most that Read takes, in bytes.
const MaxFileSize = 1 << 20

// FromConfig reads a stack from Pulumi's config, which gives each key's value as JSON.
func FromConfig(config map[string]string) (Stack, error) {
	values := map[string]any{}
	for key, text := range config {
		values[key] = text
	}
	return Decode(sections(values))
}

// Read reads a Pulumi.<stack>.yaml without its passphrase: encrypted values become Unknown.
func Read(file io.Reader) (Stack, error) {
	text, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return Stack{}, err
	}
	if len(text) > MaxFileSize {
		return Stack{}, errors.New("the file is larger than 1 MiB; move long scripts out of it, or split the stack")
	}
	var parsed struct{ Config map[string]any }
	if err := yaml.Unmarshal(text, &parsed); err != nil {
		return Stack{}, fmt.Errorf("not a stack file; mend its YAML: %w", err)
	}
	if len(parsed.Config) == 0 {
		return Stack{}, errors.New("the file has no config; put k3s:proxmox and the other sections under a config key")
	}
	return Decode(sections(plain(parsed.Config).(map[string]any)))
}

// sections picks the project's keys, which Pulumi also takes without their prefix.
func sections(config map[string]any) map[string]any {
	picked := map[string]any{}
	for key, value := range config {
		key = strings.TrimPrefix(key, Project+":")
		if strings.Contains(key, ":") {
			continue
		}
		if text, isText := value.(string); isText {
			decoder := json.NewDecoder(bytes.NewBufferString(text))
			decoder.UseNumber()
			_ = decoder.Decode(&value) // Text that is not JSON stays text, and Decode reports it.
		}
		picked[key] = value
	}
	return picked
}

// plain gives YAML the shape of the JSON that Pulumi would make of it.
func plain(value any) any {
	switch value := value.(type) {
	case []any:
		for i, each := range value {
			value[i] = plain(each)
		}
	case map[any]any:
		entries := map[string]any{}
		for key, each := range value {
			entries[fmt.Sprint(key)] = each
		}
		return plain(entries)
	case map[string]any:
		if _, encrypted := value["secure"].(string); encrypted && len(value) == 1 {
			return Unknown
		}
		for key, each := range value {
			value[key] = plain(each)
		}
	}
	return value
}

package config

import (
	"bytes"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// This file finds what Pulumi reads in another way than the stack file's author means it. A program is given only the
// result, in which 010 is 8 and no is "no", so these checks need the file's own text.

// CheckText finds the misreadings in a stack file. Text that is not YAML has none, since Pulumi itself refuses it.
func CheckText(text []byte) error {
	var document yaml.Node
	if yaml.Unmarshal(text, &document) != nil || document.Decode(new(any)) != nil {
		return nil //nolint:nilerr // See above.
	}
	problems := misreadings(&document)
	// The file's other problems are left to the program, which also sees the config from other sources.
	_, err := Read(bytes.NewReader(text))
	others, _ := errors.AsType[spec.Problems](err)
	for _, problem := range others {
		if problem.Message == losesZeros || strings.HasPrefix(problem.Message, givenTwice) {
			problems = append(problems, problem)
		}
	}
	return problems.Err()
}

// These misreadings are found by decoding, which knows the sections and the type of each key.
const (
	losesZeros = "is read as a number, which loses its trailing zeros; put it in quotes"
	givenTwice = "is given twice, and Pulumi would drop one"
)

func misreadings(document *yaml.Node) (problems spec.Problems) {
	for _, root := range document.Content {
		for key, config := range entries(root) {
			for name, section := range entries(config) {
				if key == "config" && sectionName(name) != "" {
					findMisreadings(&problems, sectionName(name), section, false)
				}
			}
		}
	}
	return problems
}

// entries yields the keys and values of a mapping.
func entries(node *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for pair := range slices.Chunk(node.Content, 2) {
			if node.Kind != yaml.MappingNode || !yield(pair[0].Value, pair[1]) {
				return
			}
		}
	}
}

var (
	leadingZero = regexp.MustCompile(`^0o?\d+$`)
	// oldBoolean matches the booleans of YAML 1.1, which Helm follows and Pulumi does not.
	oldBoolean = regexp.MustCompile(`^(?:[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF)$`)
	helmValues = regexp.MustCompile(`^cluster\.addons\.[^.]+\.values$`)
	// ciphertext matches what Pulumi's passphrase provider and its other secrets providers write.
	ciphertext = regexp.MustCompile(`^v1:|^[A-Za-z0-9+/=\s]{20,}$`)
)

// findMisreadings checks the value at path. forHelm says that it is part of a chart's values.
func findMisreadings(problems *spec.Problems, path string, node *yaml.Node, forHelm bool) {
	forHelm = forHelm || helmValues.MatchString(path)
	plain := node.Kind == yaml.ScalarNode && node.Style == 0
	switch {
	case node.Kind == yaml.AliasNode: // Decoding has refused an anchor that contains itself.
		findMisreadings(problems, path, node.Alias, forHelm)
	case plain && !forHelm && leadingZero.MatchString(node.Value):
		problems.Add(path, "YAML drops a number's leading zero, and may read the rest as octal; "+
			"remove the zero, or put text in quotes")
	case plain && forHelm && oldBoolean.MatchString(node.Value):
		problems.Add(path, "Helm reads a bare %s as a boolean, but Pulumi reads it as text; "+
			"write true or false, or put it in quotes", node.Value)
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			findMisreadings(problems, ItemPath(path, i), item, forHelm)
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if key := pair[0]; forHelm && node.Kind == yaml.MappingNode && key.Style == 0 && oldBoolean.MatchString(key.Value) {
			problems.Add(KeyPath(path, key.Value),
				"Helm reads this bare key as a boolean, but Pulumi does not; put it in quotes")
		}
	}
	for key, value := range entries(node) {
		notEncrypted := key == "secure" && len(node.Content) == 2 && value.ShortTag() == "!!str" &&
			!ciphertext.MatchString(value.Value)
		switch {
		case notEncrypted && forHelm:
			problems.Add(KeyPath(path, key),
				"Pulumi takes text under this key for an encrypted secret; move this value to a file in valuesFiles")
		case notEncrypted:
			problems.Add(path, "has plain text under `secure`, which Pulumi cannot decrypt; "+
				"delete it, and set it with `pulumi config set --secret --path`")
		case key == "<<":
			findMisreadings(problems, path, value, forHelm)
		default:
			findMisreadings(problems, KeyPath(path, key), value, forHelm)
		}
	}
}

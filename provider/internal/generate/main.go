// Command generate writes the files that are derived from the Go types and their comments: the package's schema and
// SDKs, the JSON Schema of stack files, and the reference.
package main

//go:generate go run ./machinetype ../../spec
//go:generate go run . ../../..

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
)

const (
	packageSchemaFile = "provider/cmd/pulumi-resource-proxk3s/schema.json"
	stackSchemaFile   = "stacks/schema.json"
	referenceFile     = "docs/reference.md"
	sdkDir            = "sdk"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate CHECKOUT")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(root string) error {
	files, err := generate(root)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(root, sdkDir)); err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// generate returns each file's content, by its path in the checkout.
func generate(root string) (map[string][]byte, error) {
	m, err := readModel(root)
	if err != nil {
		return nil, err
	}
	pkg := m.packageSchema()
	files, err := sdks(pkg)
	if err != nil {
		return nil, err
	}
	files[referenceFile] = m.reference()
	for name, document := range map[string]any{packageSchemaFile: pkg, stackSchemaFile: m.stackSchema()} {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
		files[name] = text.Bytes()
	}
	return files, nil
}

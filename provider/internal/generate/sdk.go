package main

import (
	"errors"
	"fmt"
	"path"

	golang "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

// sdks calls Pulumi's generators directly, because `pulumi package gen-sdk` needs each language's host.
func sdks(spec schema.PackageSpec) (map[string][]byte, error) {
	const tool = "`make generate`"
	files := map[string][]byte{}
	for language, generate := range map[string]func(*schema.Package) (map[string][]byte, error){
		"go": func(pkg *schema.Package) (map[string][]byte, error) { return golang.GeneratePackage(tool, pkg, nil) },
		"nodejs": func(pkg *schema.Package) (map[string][]byte, error) {
			return nodejs.GeneratePackage(tool, pkg, nil, nil, false, nil)
		},
		"python": func(pkg *schema.Package) (map[string][]byte, error) {
			return python.GeneratePackage(tool, pkg, nil, nil)
		},
	} {
		// Each generator modifies the package, so each gets a new one.
		pkg, diagnostics, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
		if err != nil || diagnostics.HasErrors() {
			return nil, fmt.Errorf("the types make no valid schema: %w",
				errors.Join(append(diagnostics.Errs(), err)...))
		}
		generated, err := generate(pkg)
		if err != nil {
			return nil, fmt.Errorf("generating the SDK for %s: %w", language, err)
		}
		for name, content := range generated {
			files[path.Join(sdkDir, language, name)] = content
		}
	}
	return files, nil
}

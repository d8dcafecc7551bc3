package state

import (
	"fmt"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// Format is the version of the state that this release writes. Raise it when an older release would misread that state.
// Release 0.1.0 wrote format 1, and did not store the number.
const Format = 2

// The format number is stored in format markers: empty components whose names end with FormatSuffix. The names cannot
// clash, because no node or machine has an underscore in its name.
const (
	FormatSuffix = "_format"
	FormatName   = "state" + FormatSuffix
)

func isFormat(urn resource.URN) bool {
	return strings.HasPrefix(string(urn.Type()), Package) && strings.HasSuffix(urn.Name(), FormatSuffix)
}

// CheckFormat returns an error if a newer release wrote the state, in a format that this one cannot read.
func (s Stack) CheckFormat() error {
	for urn, each := range s {
		if format, _ := dig(each.Outputs, "want").(float64); isFormat(urn) && format > Format {
			return fmt.Errorf(
				"a newer proxk3s wrote this stack's state, in format %v, and this one reads up to format %d; "+
					"upgrade proxk3s and its plugin", format, Format)
		}
	}
	return nil
}

// formerNames returns the earlier names of a component, which its format marker stores.
func formerNames(urn resource.URN, outputs any) []string {
	if !isFormat(urn) {
		return nil
	}
	names, _ := Convert[[]string](dig(outputs, "formerly"))
	return names
}

// markerTypes maps a component's type to the type of its format marker. Turn and Intent are resource types of format 1
// on purpose: 0.1.0 reads every record of those types, fails on the number, and so stops before it plans. It can still
// open a stack that has only templates, whose records it understands.
var markerTypes = map[string]string{ClusterToken: "Turn", MachineToken: "Intent", TemplateToken: "Format"}

// MarkerType is the type of the format marker of a component of this type.
func MarkerType(token string) string { return Package + markerTypes[token] }

package step

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Format numbers what this release stores. Raise it when an older release would misread that.
// Version 0.1.0 wrote format 1, and no number.
const Format = 2

// The number is kept in empty components whose names end so. No node or machine has an underscore in its name.
const (
	formatSuffix = "_format"
	formatName   = "state" + formatSuffix
)

func isFormat(urn resource.URN) bool {
	return strings.HasPrefix(string(urn.Type()), module) && strings.HasSuffix(urn.Name(), formatSuffix)
}

func (s State) checkFormat() error {
	for urn, each := range s {
		if format, _ := dig(each.Outputs, "want").(float64); isFormat(urn) && format > Format {
			return fmt.Errorf("a newer proxk3s wrote this stack's state, in format %v, and this one reads up to format %d; "+
				"upgrade proxk3s and its plugin", format, Format)
		}
	}
	return nil
}

// MarkFormat stores the format's number, ahead of all that has the scope's prerequisites. It takes the type of a
// step that 0.1.0 reads all of. That release cannot read a want that is a number, and so stops before it plans.
//
// It also stores the component's former names while children bear them, as a run may stop halfway through a rename.
// A second call does nothing.
func (s *Scope) MarkFormat(kind string) {
	if !s.marked {
		s.marked = true
		s.markFormat(kind, formatName)
	}
}

// Renamed says whether any child bears a former name of the component.
func (s *Scope) Renamed() bool { return len(s.formerNames()) > 0 }

func (s *Scope) formerNames() []string {
	return slices.DeleteFunc(slices.Clone(s.past.names), func(name string) bool { return name == s.name })
}

// MarkMemberFormat is MarkFormat for one machine of a group.
func (s *Scope) MarkMemberFormat(kind, name string) { s.markFormat(kind, name+formatSuffix) }

func (s *Scope) markFormat(kind, name string) {
	outputs := pulumi.Map{"want": pulumi.Int(Format)}
	if s.Renamed() {
		outputs["formerly"] = pulumi.ToStringArray(s.formerNames())
	}
	marker := &pulumi.ResourceState{}
	err := s.Ctx.RegisterComponentResource(module+kind, s.Name(name), marker, s.Options()...)
	if s.Check(err); err == nil {
		s.Check(s.Ctx.RegisterResourceOutputs(marker, outputs))
		s.require(itself(marker))
	}
}

func formerNames(urn resource.URN, outputs any) []string {
	if !isFormat(urn) {
		return nil
	}
	names, _ := convert[[]string](dig(outputs, "formerly"))
	return names
}

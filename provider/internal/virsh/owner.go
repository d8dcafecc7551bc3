package virsh

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
)

// Title is a stack's title to one domain name. A domain is the stack's only while its metadata
// holds the title, and a volume only while its name does.
type Title struct {
	// Owner is random, so that a twin of the stack has no title to its domains.
	Owner string `json:"owner"`
	Name  string `json:"name"`
}

// A word has no underscore, since that parts the words of a volume's name.
var word = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)

func checkWord(what, value string) error {
	if !word.MatchString(value) {
		return fmt.Errorf("%s %q must be made of letters, digits, dots and hyphens", what, value)
	}
	return nil
}

func (t Title) check() error {
	return errors.Join(checkWord("the owner", t.Owner), checkWord("the name", t.Name))
}

// uuid is the title's own, so that libvirt refuses to define it over a stranger of the same name.
func (t Title) uuid() string {
	b := sha256.Sum256([]byte(t.prefix()))
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

// mark is a title in a domain's metadata. It has the name too, since a clone inherits its source's metadata.
type mark struct {
	XMLName xml.Name `xml:"https://github.com/proxk3s/pulumi-proxk3s title"`
	Owner   string   `xml:"owner,attr"`
	Name    string   `xml:"name,attr"`
	// Seed is the digest of the seed that the domain was defined with.
	Seed string `xml:"seed,attr"`
}

func markOf(domain *libvirtxml.Domain) mark {
	var metadata struct{ Mark mark }
	if domain.Metadata == nil || xml.Unmarshal([]byte("<metadata>"+domain.Metadata.XML+"</metadata>"), &metadata) != nil {
		return mark{}
	}
	return metadata.Mark
}

// Standing is what has become of a title's name.
type Standing int

// The standings.
const (
	// Free means that no domain has the name.
	Free Standing = iota
	// Ours means that the domain bears the mark.
	Ours
	// Foreign means that it does not.
	Foreign
)

// Domain is a title's name as it was found.
type Domain struct {
	Standing Standing
	Running  bool
}

// found is a domain that exists. Where there is none, it is nil.
type found struct {
	State      string            `xml:"state"`
	Definition libvirtxml.Domain `xml:"domain"`
}

// The states that matter, as virsh names them.
const (
	running = "running"
	paused  = "paused"
	shutOff = "shut off"
)

func (f *found) is(state string) bool { return f != nil && strings.TrimSpace(f.State) == state }

func (f *found) standing(title Title) Standing {
	if f == nil {
		return Free
	}
	if m := markOf(&f.Definition); m.Owner == title.Owner && m.Name == title.Name {
		return Ours
	}
	return Foreign
}

//go:embed scripts/look.sh
var lookScript shell.Script

// Look finds what has become of each name.
func (h Host) Look(ctx context.Context, owner string, names []string) (map[string]Domain, error) {
	all, err := h.find(ctx, names...)
	if err != nil {
		return nil, err
	}
	domains := map[string]Domain{}
	for _, name := range names {
		domains[name] = Domain{Standing: all[name].standing(Title{owner, name}), Running: all[name].is(running)}
	}
	return domains, nil
}

func (h Host) find(ctx context.Context, names ...string) (map[string]*found, error) {
	for _, name := range names {
		if err := checkWord("the name", name); err != nil {
			return nil, err
		}
	}
	var result struct {
		Found []*found `xml:"found"`
	}
	err := h.read(ctx, lookScript, shell.Values{"names": strings.Join(names, " ")}, &result)
	all := map[string]*found{}
	for _, domain := range result.Found {
		all[domain.Definition.Name] = domain
	}
	return all, err
}

// own returns the title's domain, or says why it cannot be worked on.
func (h Host) own(ctx context.Context, title Title) (*found, error) {
	all, err := h.find(ctx, title.Name)
	if err != nil {
		return nil, err
	}
	switch all[title.Name].standing(title) {
	case Free:
		return nil, fmt.Errorf("domain %s is gone; run `pulumi up` again to make it anew", title.Name)
	case Foreign:
		return nil, title.taken()
	}
	return all[title.Name], nil
}

func (t Title) taken() error {
	return fmt.Errorf("domain %s is not this stack's, and was not touched; choose another name", t.Name)
}

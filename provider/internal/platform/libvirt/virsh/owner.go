package virsh

import (
	"context"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// OwnerRef is a stack's title to one domain name. A domain is the stack's only while its metadata
// holds the title, and a volume only while its name does.
type OwnerRef struct {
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

func (t OwnerRef) check() error {
	return errors.Join(checkWord("the owner", t.Owner), checkWord("the name", t.Name))
}

// uuid is the title's own, so that libvirt refuses to define it over a stranger of the same name.
func (t OwnerRef) uuid() string {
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
	// Replaced is the boot volume that this definition took the place of, so that its deletion can be finished.
	Replaced string `xml:"replaced,attr,omitempty"`
}

// The record has a namespace of its own, since libvirt keeps and replaces one element for each.
const (
	markSpace   = "https://github.com/proxk3s/pulumi-proxk3s"
	recordSpace = markSpace + "/record"
)

// metadata is this package's part of a domain's.
type metadata struct {
	Mark   mark
	Record string `xml:"https://github.com/proxk3s/pulumi-proxk3s/record record"`
}

func metadataOf(domain *libvirtxml.Domain) (m metadata) {
	if domain.Metadata == nil || xml.Unmarshal([]byte("<metadata>"+domain.Metadata.XML+"</metadata>"), &m) != nil {
		return metadata{}
	}
	return m
}

func recordElement(attributes, text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // A Builder cannot fail.
	return "<record" + attributes + ">" + escaped.String() + "</record>"
}

const noteScript ssh.Script = `virsh metadata --domain "${in[uuid]}" --config --uri "${in[space]}" --key record --set "${in[xml]}"`

// WriteRecord replaces a domain's record, and changes nothing else of it.
func (h Host) WriteRecord(ctx context.Context, ref OwnerRef, record string) error {
	domain, err := h.own(ctx, ref)
	if err != nil {
		return err
	}
	return h.writeRecord(ctx, domain, record)
}

func (h Host) writeRecord(ctx context.Context, domain *found, record string) error {
	if metadataOf(&domain.Definition).Record == record {
		return nil
	}
	return h.do(ctx, noteScript, ssh.Values{
		"uuid": domain.Definition.UUID, "space": recordSpace, "xml": recordElement("", record),
	})
}

func markOf(domain *libvirtxml.Domain) mark { return metadataOf(domain).Mark }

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

func (f *found) presence(ref OwnerRef) plan.Presence {
	if f == nil {
		return plan.Absent
	}
	if m := markOf(&f.Definition); m.Owner == ref.Owner && m.Name == ref.Name {
		return plan.Owned
	}
	return plan.Foreign
}

const findScript ssh.Script = `describe_domain "${in[name]}"`

// own returns the title's domain, or says why it cannot be worked on.
func (h Host) own(ctx context.Context, ref OwnerRef) (*found, error) {
	var result struct {
		Found *found `xml:"found"`
	}
	if err := h.read(ctx, findScript, ssh.Values{"name": ref.Name}, &result); err != nil {
		return nil, err
	}
	switch result.Found.presence(ref) {
	case plan.Absent:
		return nil, fmt.Errorf("domain %s is gone; run `pulumi up` again to make it again", ref.Name)
	case plan.Foreign:
		return nil, ref.taken()
	}
	return result.Found, nil
}

func (t OwnerRef) taken() error {
	return fmt.Errorf("domain %s is not this stack's, and was not touched; give the node another name", t.Name)
}

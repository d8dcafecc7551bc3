package vm

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
)

// note is the line of JSON that a VM has in its notes, beside its mark. It is a stored format.
type note struct {
	plan.Record
	// Boot is the slot of the boot disk, since the boot order is the user's to change.
	Boot string `json:"boot,omitempty"`
	// With has the slots of the template's further disks, until the first boot gives each a serial to be known by.
	With []string `json:"with,omitempty"`
	// Scrap lists the volumes that a rebuild has detached, and has yet to delete.
	Scrap []string `json:"scrap,omitempty"`
}

// notePrefix has the mark in it, since a clone made by hand inherits its source's notes.
func notePrefix(title pve.Title) string { return title.Mark() + "record " }

// readNote gives nil for a VM that has only its mark, or whose line was damaged. Such a VM counts as in use.
func readNote(title pve.Title, config pve.Config) *note {
	for line := range strings.Lines(config["description"]) {
		var found note
		text, isNote := strings.CutPrefix(strings.TrimSpace(line), notePrefix(title))
		if isNote && json.Unmarshal([]byte(text), &found) == nil && found.Node != "" {
			return &found
		}
	}
	return nil
}

func (n *note) record() *plan.Record {
	if n == nil {
		return nil
	}
	return &n.Record
}

// within gives a VM's notes with this line in place of any earlier one. The user's own lines stay.
func (n note) within(title pve.Title, notes string) string {
	text, _ := json.Marshal(n) // It has only strings and numbers.
	isNote := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), notePrefix(title)) }
	lines := slices.DeleteFunc(strings.Split(notes, "\n"), isNote)
	return strings.TrimRight(strings.Join(lines, "\n"), " \t\r\n") + "\n\n" + notePrefix(title) + string(text)
}

// firstNotes are those of a new VM.
func firstNotes(title pve.Title, record plan.Record, source Source) string {
	return note{Record: record, Boot: source.Disk, With: source.Disks}.within(title, title.Notes())
}

// own is one of the stack's VMs as it was last read.
type own struct {
	pve.Holding
	title pve.Title
	note  *note
}

func asOwn(title pve.Title, held pve.Holding) own {
	return own{Holding: held, title: title, note: readNote(title, held.Config)}
}

func load(ctx context.Context, title pve.Title) (own, error) {
	held, err := pve.From(ctx).Own(ctx, title)
	return asOwn(title, held), err
}

// noting is the change that gives the VM this note. It is empty if the VM has it.
func (o own) noting(n note) pve.Params {
	if reflect.DeepEqual(o.note, &n) {
		return pve.Params{}
	}
	return pve.Params{"description": n.within(o.title, o.Config["description"])}
}

const amendTries = 5

// amend makes the changes that decide derives from the VM as it is, unless somebody else changes the VM first.
// Then it decides again.
func amend(ctx context.Context, title pve.Title, decide func(own) (pve.Params, error)) error {
	for tries := 1; ; tries++ {
		o, err := load(ctx, title)
		if err != nil {
			return err
		}
		changes, err := decide(o)
		if err != nil || len(changes) == 0 {
			return err
		}
		changes["digest"] = o.Config["digest"]
		if err := o.VM.Configure(ctx, changes); tries == amendTries || !pve.Outdated(err) {
			return err
		}
	}
}

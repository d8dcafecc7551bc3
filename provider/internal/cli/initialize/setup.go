// Package initialize drafts a stack file from what a Proxmox cluster has and from what the user answers.
package initialize

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"text/template"

	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	_ "github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/all" // Registers the platforms.
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Choices are all that the user can decide. What is left empty is asked, or else gets its default.
type Choices struct {
	Endpoint, Fingerprint, CACert string
	Token                         spec.Secret

	Hosts, Datastore, ImageDatastore      string
	Bridge, CIDR, Gateway, DNS, Addresses string
	VLAN                                  int

	Name, Version, Servers, Agents string
	Cores, Memory, Disk            string
	NoVIP                          bool
	ImageMirror, K3sMirror         string
}

// User is whom the questions go to.
type User interface {
	// Ask gives the answer, or standard if there is none. Without either, its error names the flag.
	Ask(question, flag, standard string) (string, error)
	// AskSecret does not echo.
	AskSecret(question, flag string) (string, error)
	// Retry shows what is wrong with an answer, and says whether the user can give another.
	Retry(err error) bool
	io.Writer
}

// Draft is a stack that is yet to be made.
type Draft struct {
	// File lacks the token.
	File []byte
	// Stack has it.
	Stack spec.Stack
}

type interview struct {
	Choices
	Layout  layout
	user    User
	site    pve.Connection
	network netip.Prefix
	// taken names the holder of each address that is known to have one.
	taken map[netip.Addr]string
}

// Interview reads the Proxmox cluster and asks what is open. The stack's name is the cluster's default.
func Interview(ctx context.Context, stack string, choices Choices, user User) (Draft, error) {
	i := &interview{Choices: choices, user: user, taken: map[netip.Addr]string{}}
	i.Name = cmp.Or(i.Name, strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(stack)))
	for _, part := range []func(context.Context) error{
		i.logIn, i.chooseHosts, i.chooseStorages, i.chooseNetwork, i.chooseNodes, i.chooseVMIDs,
	} {
		if err := part(ctx); err != nil {
			return Draft{}, err
		}
	}
	var file bytes.Buffer
	if err := stackFile.Execute(&file, i); err != nil {
		return Draft{}, err
	}
	drafted, err := config.Read(bytes.NewReader(file.Bytes()))
	drafted.Proxmox.APIToken = i.Token
	return Draft{file.Bytes(), drafted}, err
}

// settle fills in a choice, and asks again until accept takes it.
func (i *interview) settle(choice *string, question, flag, standard string, accept func(string) error) (err error) {
	for given := *choice != ""; ; {
		if !given {
			*choice, err = i.user.Ask(question, flag, standard)
			if err != nil {
				return err
			}
		}
		err = accept(*choice)
		if err == nil || given || !i.user.Retry(err) {
			return flagged(flag, err)
		}
	}
}

func flagged(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--%s: %w", flag, err)
}

func words(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

//go:embed stack.yaml.tmpl
var stackTemplate string

var stackFile = template.Must(template.New("stack").Funcs(template.FuncMap{
	"words": words,
	"lines": func(text string) []string {
		return strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\r", "")), "\n")
	},
	// text is a scalar on one line, in quotes only if YAML would otherwise take it for something else.
	"text": func(value string) (string, error) {
		if strings.ContainsAny(value, "\r\n") {
			return strconv.Quote(value), nil
		}
		text, err := yaml.Marshal(value)
		return strings.TrimSpace(string(text)), err
	},
}).Parse(stackTemplate))

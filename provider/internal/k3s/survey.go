package k3s

import (
	"cmp"
	"context"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	//go:embed scripts/survey.sh
	surveyScript ssh.Script
	//go:embed scripts/read_files.sh
	readFilesScript ssh.Script
)

// Installation is how K3s is set up on a machine, whoever installed it.
type Installation struct {
	plan.NodeStatus
	// Node is the name of its Node. CA is a digest of its cluster's CA, which tells one cluster from another.
	Node, CA string
	Role     spec.Role
	Settings config.Settings
	// Variables are those of K3s's environment that are no settings, as NAME=VALUE.
	Variables []string
	// Files are the files that the settings refer to, by path.
	Files map[string]spec.File
	// AuthorizedKeys are the lines in that file of the user who logged in.
	AuthorizedKeys []string
	Interfaces     []Interface
}

// Interface is a machine's network interface.
type Interface struct {
	Name, MAC string
	Addresses []netip.Prefix
	// Gateway is set if the default route goes through it.
	Gateway string
}

// InterfaceWith returns the interface that has an address, and the address with its prefix length.
func (i Installation) InterfaceWith(address string) (Interface, netip.Prefix) {
	for _, each := range i.Interfaces {
		for _, prefix := range each.Addresses {
			if prefix.Addr().String() == address {
				return each, prefix
			}
		}
	}
	return Interface{}, netip.Prefix{}
}

// defaultRegistries is the file that K3s reads unless private-registry names another.
const defaultRegistries = "/etc/rancher/k3s/registries.yaml"

// EnvironmentFile is the file for the user's own variables that a node's unit reads.
func EnvironmentFile(role spec.Role) string {
	return "/etc/default/" + Host{Server: role == spec.RoleServer}.unit()
}

// Survey reads how K3s is set up on a machine, and changes nothing. It fails unless K3s works there, and runs in a way
// that a stack can take over.
func Survey(ctx context.Context, login ssh.Host) (Installation, error) {
	session := login.Session()
	defer session.Close()
	output, err := session.Run(ctx, commandTimeout, surveyScript, nil)
	if err != nil {
		return Installation{}, err
	}
	found, err := parseSurvey(output)
	if err != nil {
		return found, err
	}
	paths := append(found.Settings.Paths(), defaultRegistries, config.ConfigFolder+"environment")
	for range 2 { // The registries' file names their certificates.
		output, err = session.Run(ctx, commandTimeout, readFilesScript, ssh.Values{"paths": strings.Join(paths, "\n")})
		if err != nil {
			return found, err
		}
		found.Files = parseFiles(output)
		registries := found.Files[cmp.Or(found.Settings.Last("private-registry"), defaultRegistries)]
		for _, match := range certificateFile.FindAllStringSubmatch(string(registries.Secret), -1) {
			paths = append(paths, match[1])
		}
	}
	status := Host{Host: login, Server: found.Role == spec.RoleServer}.status(ctx)
	if status == nil || !status.Working {
		return found, errors.New("its K3s does not work; bring it back, and see `journalctl -u 'k3s*'` there")
	}
	found.NodeStatus = *status
	return found, found.checkDatastore()
}

var certificateFile = regexp.MustCompile(`(?:ca|cert|key)_file: *["']?(/[^\s"']+)`)

func (i Installation) checkDatastore() error {
	switch {
	case i.Role != spec.RoleServer:
	case i.Settings.Last("datastore-endpoint") != "":
		return errors.New("its cluster is in an external database, and a stack needs embedded etcd, " +
			"to which K3s cannot move it; make a new stack, and move the workloads there")
	case !i.Etcd && i.Settings.Last("data-dir") == "":
		return errors.New("its cluster is in SQLite, and a stack needs embedded etcd; " +
			"add `cluster-init: true` to /etc/rancher/k3s/config.yaml there and restart K3s, which converts it")
	}
	return nil
}

func parseSurvey(output string) (found Installation, err error) {
	all := map[string][]string{}
	for line := range strings.Lines(output) {
		key, encoded, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, _ := base64.StdEncoding.DecodeString(encoded) // The script has encoded it.
		all[key] = append(all[key], string(value))
	}
	one := func(key string) string { return cmp.Or(all[key]...) }
	if one("unit") == "" {
		return found, errors.New("K3s does not run there under systemd; start it")
	}
	command, err := commandLine(one("service"))
	if err != nil {
		return found, fmt.Errorf("reading the unit %s: %w", one("unit"), err)
	}
	found.Role = spec.Role(command[1])
	if unit := (Host{Server: found.Role == spec.RoleServer}).unit(); one("unit") != unit || command[0] != binaryPath {
		return found, fmt.Errorf("its K3s is %s in the unit %s, and a stack runs %s in %s; move it there, "+
			"as K3s's install script does", command[0], one("unit"), binaryPath, unit)
	}
	variables := parseVariables(one("environment"), all["variables"])
	found.Settings, found.Variables, err = config.ReadSettings(variables, all["config"], command[2:])
	found.CA, found.Node = state.Digest(one("ca")), strings.TrimPrefix(commonName(one("kubelet")), "system:node:")
	found.AuthorizedKeys, found.Interfaces = strings.Split(one("keys"), "\n"), parseInterfaces(one("links"), one("routes"))
	return found, err
}

const binaryPath = "/usr/local/bin/k3s"

var execStart = regexp.MustCompile(`(?m)^ExecStart=(.*)$`)

// commandLine returns the words of a unit's last ExecStart. There are at least two.
func commandLine(unit string) (words []string, err error) {
	for _, match := range execStart.FindAllStringSubmatch(strings.ReplaceAll(unit, "\\\n", " "), -1) {
		words, err = shellquote.Split(strings.ReplaceAll(match[1], "%%", "%"))
	}
	expands := func(word string) bool { return strings.HasPrefix(word, "$") || strings.Contains(word, "${") }
	if err == nil && (len(words) < 2 || slices.ContainsFunc(words, expands)) {
		err = errors.New("its ExecStart is not a plain `k3s server` or `k3s agent`; write the flags out")
	}
	return words, err
}

var assignsVariable = regexp.MustCompile(`^\s*\w+\s*=`)

// parseVariables reads a unit's Environment, and then its environment files, which override that.
func parseVariables(environment string, files []string) map[string]string {
	assignments, _ := shellquote.Split(environment) // systemd has quoted it.
	for line := range strings.Lines(strings.Join(files, "\n")) {
		if words, _ := shellquote.Split(line); assignsVariable.MatchString(line) {
			assignments = append(assignments, strings.Join(words, " "))
		}
	}
	variables := map[string]string{}
	for _, assignment := range assignments {
		if name, value, assigns := strings.Cut(assignment, "="); assigns {
			variables[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return variables
}

func parseFiles(output string) map[string]spec.File {
	files := map[string]spec.File{}
	for line := range strings.Lines(output) {
		if fields := strings.SplitN(strings.TrimSpace(line), " ", 3); len(fields) == 3 {
			content, _ := base64.StdEncoding.DecodeString(fields[1]) // The script has encoded it.
			files[fields[2]] = spec.File{Mode: fields[0], Secret: spec.Secret(content)}
		}
	}
	return files
}

func commonName(certificate string) string {
	if block, _ := pem.Decode([]byte(certificate)); block != nil {
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
			return parsed.Subject.CommonName
		}
	}
	return ""
}

// parseInterfaces reads what `ip -json` prints of the addresses and of the default routes.
func parseInterfaces(linksText, routesText string) (all []Interface) {
	var links []struct {
		Ifname, Address string
		AddrInfo        []struct {
			Local     string
			Prefixlen int
		} `json:"addr_info"`
	}
	var routes []struct{ Dev, Gateway string }
	// Without them no address is found, which the caller reports.
	_, _ = json.Unmarshal([]byte(linksText), &links), json.Unmarshal([]byte(routesText), &routes)
	for _, link := range links {
		each := Interface{Name: link.Ifname, MAC: strings.ToUpper(link.Address)}
		for _, info := range link.AddrInfo {
			if address, err := netip.ParseAddr(info.Local); err == nil {
				each.Addresses = append(each.Addresses, netip.PrefixFrom(address, info.Prefixlen))
			}
		}
		if len(routes) > 0 && routes[0].Dev == link.Ifname {
			each.Gateway = routes[0].Gateway
		}
		all = append(all, each)
	}
	return all
}

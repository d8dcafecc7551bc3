package pve

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pveumCommand is a subcommand: how many arguments it takes, and which options.
type pveumCommand struct {
	name    string
	args    int
	options string
	run     func(s *Simulator, args []string, options Params) (string, error)
}

var pveumCommands = []pveumCommand{
	{"user add", 1, "password comment", (*Simulator).addUser},
	{"user token add", 2, "privsep comment output-format", (*Simulator).addToken},
	{"user token remove", 2, "", (*Simulator).removeToken},
	{"user token delete", 2, "", (*Simulator).removeToken},
	{"role add", 1, "privs", (*Simulator).addRole},
	{"role modify", 1, "privs append", (*Simulator).modifyRole},
	{"acl modify", 1, "users tokens roles propagate", (*Simulator).addGrants},
	{"acl delete", 1, "users tokens roles", (*Simulator).deleteGrants},
	{"pool add", 1, "comment", func(s *Simulator, args []string, options Params) (string, error) {
		return "", s.addPool(args[0], options["comment"])
	}},
}

// Pveum runs Proxmox's user manager as root, as in Pveum("user", "add", "alice@pve"). It knows
// user add, user token add and remove, role add and modify, acl modify and delete, and pool add.
func (s *Simulator) Pveum(args ...string) (output string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, command := range pveumCommands {
		name := strings.Fields(command.name)
		if len(args) < len(name)+command.args || !slices.Equal(args[:len(name)], name) {
			continue
		}
		args = args[len(name):]
		options := Params{}
		for pair := range slices.Chunk(args[command.args:], 2) {
			option := strings.TrimLeft(pair[0], "-")
			if len(pair) < 2 || option == pair[0] || !slices.Contains(strings.Fields(command.options), option) {
				return "", fmt.Errorf("pveum %s: unable to parse option %s", command.name, pair[0])
			}
			options[option] = pair[1]
		}
		return command.run(s, args, options)
	}
	return "", fmt.Errorf("unknown command 'pveum %s'", strings.Join(args, " "))
}

var (
	shellWord    = regexp.MustCompile(`"[^"]*"|\S+`)
	addDirectory = regexp.MustCompile(`^pvesm add dir (\S+) --path (\S+) --content (\S+)$`)
	versionNote  = regexp.MustCompile(`On Proxmox VE (\d+):$`)
	tokenOutput  = regexp.MustCompile(`full-tokenid\W+([\w@.!-]+)(?s:.*)value\W+([0-9a-f-]{36})`)
)

func (s *Simulator) addDirectory(name, path, content string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storages = append(s.storages, &storage{name: name, kind: "dir", dir: path, content: splitList(content)})
}

// WideTokenScript makes the token that 0.1.0 documented, which may change every VM.
//
//go:embed wide_token.txt
var WideTokenScript string

// PveumScript runs the pveum commands and `pvesm add dir` in a script or a page of Markdown, and returns the last token
// made, as user@realm!name=secret. It skips a block introduced by "On Proxmox VE n:" for another n.
func (s *Simulator) PveumScript(text string) (token string, err error) {
	skip := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if note := versionNote.FindStringSubmatch(line); note != nil {
			skip = !strings.HasPrefix(string(s.cfg.Version), note[1]+".")
		} else if line == "```" {
			skip = false
		}
		if storage := addDirectory.FindStringSubmatch(line); storage != nil {
			s.addDirectory(storage[1], storage[2], storage[3])
		}
		if skip || !strings.HasPrefix(line, "pveum ") {
			continue
		}
		args := shellWord.FindAllString(line, -1)[1:]
		for i, arg := range args {
			args[i] = strings.Trim(arg, `"'`)
		}
		output, err := s.Pveum(args...)
		if err != nil {
			return "", fmt.Errorf("%s: %w", line, err)
		}
		if made := tokenOutput.FindStringSubmatch(output); made != nil {
			token = made[1] + "=" + made[2]
		}
	}
	return token, nil
}

var (
	isUserID  = matches(`[^\s:/!]+@(pam|pve)`)
	isACLPath = matches(
		`/(access(/.+)?|nodes(/[^/]+)?|pool(/.+)?|storage(/[^/]+)?|vms(/\d+)?|sdn(/zones(/.+)?)?|mapping(/.+)?)?`)
)

func (s *Simulator) addUser(args []string, options Params) (string, error) {
	user := args[0]
	if err := cmp.Or(
		failIf(!isUserID(user), "value '%s' does not look like a valid user name", user),
		failIf(s.access.hasUser(user), "create user failed: user '%s' already exists", user),
	); err != nil {
		return "", err
	}
	s.access.passwords[user] = options["password"]
	return "", nil
}

func (a *access) hasUser(user string) bool { return Params(a.passwords).has(user) }

func (a *access) hasToken(id string) bool { return a.tokens[id] != token{} }

func (s *Simulator) addToken(args []string, options Params) (string, error) {
	id := args[0] + "!" + args[1]
	if err := cmp.Or(
		failIf(!s.access.hasUser(args[0]), "no such user ('%s')", args[0]),
		failIf(s.access.hasToken(id), "Token already exists."),
	); err != nil {
		return "", err
	}
	t := token{secret: newUUID(), separate: options["privsep"] != "0"}
	s.access.tokens[id] = t
	if options["output-format"] == "json" {
		output, err := json.Marshal(object{
			"full-tokenid": id, "info": object{"privsep": bit(t.separate)}, "value": t.secret,
		})
		return string(output) + "\n", err
	}
	return fmt.Sprintf("full-tokenid %s\nvalue        %s\n", id, t.secret), nil
}

func (s *Simulator) removeToken(args []string, _ Params) (string, error) {
	id := args[0] + "!" + args[1]
	if !s.access.hasToken(id) {
		return "", fail("no such token '%s' for user '%s'", args[1], args[0])
	}
	delete(s.access.tokens, id)
	s.access.grants = slices.DeleteFunc(s.access.grants, func(g grant) bool { return g.who == id })
	return "", nil
}

func (s *Simulator) addRole(args []string, options Params) (string, error) {
	if s.access.roles[args[0]] != nil {
		return "", fail("create role failed: role '%s' already exists", args[0])
	}
	return "", s.access.setRole(args[0], splitList(options["privs"]))
}

func (s *Simulator) modifyRole(args []string, options Params) (string, error) {
	old, privileges := s.access.roles[args[0]], splitList(options["privs"])
	if old == nil {
		return "", fail("update role failed: role '%s' does not exist", args[0])
	}
	if options.flag("append") {
		privileges = append(privileges, old...)
	}
	return "", s.access.setRole(args[0], privileges)
}

func (a *access) setRole(role string, privileges []string) error {
	if strings.HasPrefix(strings.ToUpper(role), "PVE") || role == "Administrator" || role == "NoAccess" {
		return badParam("roleid", "role '%s' is reserved for Proxmox's own roles", role)
	}
	for _, p := range privileges {
		if !slices.Contains(a.roles["Administrator"], p) {
			return badParam("privs", "invalid format - invalid privilege '%s'", p)
		}
	}
	a.roles[role] = append([]string{}, privileges...)
	return nil
}

func (s *Simulator) addGrants(args []string, options Params) (string, error) {
	grants, err := s.access.revoke(args[0], options)
	s.access.grants = append(s.access.grants, grants...)
	return "", err
}

func (s *Simulator) deleteGrants(args []string, options Params) (string, error) {
	_, err := s.access.revoke(args[0], options)
	return "", err
}

// revoke removes the grants that the options describe, and returns them as described.
func (a *access) revoke(path string, options Params) ([]grant, error) {
	path = "/" + strings.Trim(path, "/")
	if !isACLPath(path) {
		return nil, badParam("path", "invalid ACL path '%s'", path)
	}
	var grants []grant
	for _, role := range splitList(options["roles"]) {
		for _, who := range splitList(options["users"] + "," + options["tokens"]) {
			if err := cmp.Or(
				failIf(a.roles[role] == nil, "ACL update failed: role '%s' does not exist", role),
				failIf(!a.hasUser(who) && !a.hasToken(who), "ACL update failed: user '%s' does not exist", who),
			); err != nil {
				return nil, err
			}
			grants = append(grants, grant{path, who, role, options["propagate"] != "0"})
		}
	}
	a.grants = slices.DeleteFunc(a.grants, func(old grant) bool {
		return slices.ContainsFunc(grants, func(g grant) bool {
			return g.path == old.path && g.who == old.who && g.role == old.role
		})
	})
	return grants, failIf(grants == nil, "'roles', and either 'users' or 'tokens', are required")
}

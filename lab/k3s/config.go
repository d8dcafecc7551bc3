package k3s

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v2" // K3s's parser: it reads a bare 0644 as 420, and yes as true
)

// config holds the values of a command's flags.
type config map[string][]string

func (c config) get(name string) string { return strings.Join(c[name], ",") }

func (c config) on(name string) bool { return c.get(name) == "true" }

func (c config) number(name string, fallback int) int {
	if n, err := strconv.Atoi(c.get(name)); err == nil {
		return n
	}
	return fallback
}

// items returns the values of a list, any of which may hold several, separated by commas.
func (c config) items(name string) []string {
	return strings.FieldsFunc(c.get(name), func(r rune) bool { return r == ',' || r == ' ' })
}

// path returns a path below the data directory.
func (c config) path(elem ...string) string {
	return filepath.Join(cmp.Or(c.get("data-dir"), "/var/lib/rancher/k3s"), filepath.Join(elem...))
}

// load reads the environment, the config files and the command line. Later sources override earlier ones. It also
// returns the arguments that follow the flags.
func (s flagSet) load(args []string) (config, []string, error) {
	given, _, err := s.parse(args)
	if err != nil {
		return nil, nil, err
	}
	settings, err := readConfigFiles(cmp.Or(os.Getenv("K3S_CONFIG_FILE"), given.get("config"),
		"/etc/rancher/k3s/config.yaml"))
	if err != nil {
		return nil, nil, err
	}
	var all []string
	for name, variable := range flagVariables {
		if value := os.Getenv(variable); value != "" && s.has(name) {
			all = append(all, "--"+name+"="+value)
		}
	}
	for name, values := range settings {
		if s.lenient && !s.has(name) {
			logf("warning", "Unknown flag --%s found in config.yaml, skipping", name)
			continue
		}
		for _, value := range values {
			all = append(all, "--"+name+"="+value)
		}
	}
	return s.parse(append(all, args...))
}

func (s flagSet) has(name string) bool {
	_, ok := s.kinds[cmp.Or(s.aliases[name], name)]
	return ok
}

func (s flagSet) parse(args []string) (config, []string, error) {
	c := config{}
	parser := flag.NewFlagSet("k3s", flag.ContinueOnError)
	parser.SetOutput(io.Discard)
	for name, k := range s.kinds {
		define := parser.Func
		if k == boolean {
			define = parser.BoolFunc
		}
		define(name, "", func(value string) error { return c.set(name, k, value) })
	}
	for alias, name := range s.aliases {
		parser.Var(parser.Lookup(name).Value, alias, "")
	}
	err := parser.Parse(args)
	return c, parser.Args(), err
}

func (c config) set(name string, k kind, value string) (err error) {
	switch k {
	case list:
		c[name] = append(c[name], value)
		return nil
	case boolean:
		var b bool
		b, err = strconv.ParseBool(value)
		value = strconv.FormatBool(b)
	case integer:
		_, err = strconv.Atoi(value)
	case duration:
		_, err = time.ParseDuration(value)
	}
	c[name] = []string{value}
	return err
}

// readConfigFiles merges a config file and its drop-ins: a key replaces what came before, key+ extends it.
func readConfigFiles(main string) (config, error) {
	paths := []string{main}
	dropIns, _ := filepath.Glob(main + ".d/*")
	for _, path := range dropIns {
		if slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))) {
			paths = append(paths, path)
		}
	}
	c := config{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var entries yaml.MapSlice
		if err := yaml.Unmarshal(data, &entries); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, entry := range entries {
			name, extend := strings.CutSuffix(fmt.Sprint(entry.Key), "+")
			if !extend {
				c[name] = nil
			}
			c[name] = append(c[name], texts(entry.Value)...)
		}
	}
	return c, nil
}

func texts(value any) (all []string) {
	switch value := value.(type) {
	case nil:
		return []string{""}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
		return all
	}
	return []string{strings.TrimSpace(fmt.Sprint(value))}
}

// commandLine turns a component's default flags and the user's key=value overrides into arguments.
func commandLine(defaults map[string]string, overrides ...string) []string {
	var args, extra []string
	overridden := map[string]bool{}
	for _, override := range overrides {
		name, value, ok := strings.Cut(strings.TrimLeft(override, "-"), "=")
		if !ok {
			value = "true"
		}
		name, extend := strings.CutSuffix(name, "+")
		overridden[name] = overridden[name] || !extend
		extra = append(extra, "--"+name+"="+value)
	}
	for name, value := range defaults {
		if value != "" && !overridden[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	slices.Sort(args)
	return append(args, extra...)
}

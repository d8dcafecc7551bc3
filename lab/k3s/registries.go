package k3s

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"gopkg.in/yaml.v2"
)

// registries is registries.yaml.
type registries struct {
	Mirrors map[string]struct {
		Endpoint []string
		Rewrite  map[string]string
	}
	Configs map[string]struct {
		Auth struct {
			Username, Password, Auth string
			IdentityToken            string `yaml:"identity_token"`
		}
		TLS struct {
			CAFile   string `yaml:"ca_file"`
			CertFile string `yaml:"cert_file"`
			KeyFile  string `yaml:"key_file"`
			Insecure bool   `yaml:"insecure_skip_verify"`
		}
	}
}

// readRegistries fails on a missing certificate. In K3s only the pulls would fail, but guests seldom pull, so a
// test would not notice.
func readRegistries(c config) (r registries, err error) {
	path := cmp.Or(c.get("private-registry"), "/etc/rancher/k3s/registries.yaml")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	logf("info", "Using private registry config file at %s", path)
	if err := yaml.Unmarshal(data, &r); err != nil {
		return r, err
	}
	for host, settings := range r.Configs {
		for _, file := range []string{settings.TLS.CAFile, settings.TLS.CertFile, settings.TLS.KeyFile} {
			if file != "" && !exists(file) {
				return r, fmt.Errorf("registry %s: %s does not exist", host, file)
			}
		}
	}
	for host, mirror := range r.Mirrors {
		if host == "*" || len(mirror.Rewrite) > 0 {
			logf("warning", "%v", notSimulated("pulling through a wildcard mirror or a rewrite"))
		}
	}
	return r, nil
}

// hosts returns the files of containerd's certs.d.
func (r registries) hosts() files {
	all := files{}
	for _, host := range slices.Concat(slices.Collect(maps.Keys(r.Mirrors)), slices.Collect(maps.Keys(r.Configs))) {
		var file bytes.Buffer
		name := "_default"
		if host != "*" {
			name = host
			fmt.Fprintf(&file, "server = %q\n",
				"https://"+strings.Replace("/"+host, "/docker.io", "/registry-1.docker.io", 1)[1:]+"/v2")
		}
		file.WriteString(r.tls(host) + "\n[host]\n")
		for _, endpoint := range slices.Compact(r.Mirrors[host].Endpoint) {
			if !strings.Contains(endpoint, "://") {
				endpoint = "https://" + endpoint
			}
			u, err := url.Parse(strings.TrimSuffix(endpoint, "/"))
			if err != nil || u.Host == "" {
				logf("warning", "Ignoring invalid endpoint URL %s for %s", endpoint, host)
				continue
			}
			u.Path = cmp.Or(u.Path, "/v2")
			fmt.Fprintf(&file, "[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = %t\n%s",
				u, !strings.HasSuffix(u.Path, "/v2"), r.tls(u.Host))
		}
		all[name+"/hosts.toml"] = file.Bytes()
	}
	return all
}

func (r registries) tls(host string) (lines string) {
	settings, ok := r.Configs[host]
	if !ok {
		settings = r.Configs["*"]
	}
	t := settings.TLS
	if t.CAFile != "" {
		lines += fmt.Sprintf("ca = [%q]\n", t.CAFile)
	}
	if t.CertFile != "" {
		lines += fmt.Sprintf("client = [[%q, %q]]\n", t.CertFile, t.KeyFile)
	}
	if t.Insecure {
		lines += "skip_verify = true\n"
	}
	return lines
}

// logins returns the sections of containerd's own configuration.
func (r registries) logins() (sections []byte) {
	for _, host := range slices.Sorted(maps.Keys(r.Configs)) {
		if a := r.Configs[host].Auth; a.Username+a.Auth+a.IdentityToken != "" {
			sections = fmt.Appendf(sections, "\n[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.%q.auth]\n"+
				"  username = %q\n  password = %q\n  auth = %q\n  identitytoken = %q\n", host, a.Username, a.Password,
				a.Auth, a.IdentityToken)
		}
	}
	return sections
}

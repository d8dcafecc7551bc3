package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
)

const (
	adminKubeconfig = "/etc/rancher/k3s/k3s.yaml"
	// supervisorURL is the local server's public port.
	supervisorURL = "https://127.0.0.1:6443"
	// localAPI is the API server on a server, and the load balancer on an agent.
	localAPI = "127.0.0.1:6444"
)

func (s *server) tlsPath(name string) string { return s.config.path("server/tls", name) }

// writeCredentials makes or renews everything under server/ that the control plane and its users log in with.
func (s *server) writeCredentials() (err error) {
	if err := os.MkdirAll(s.tlsPath(""), 0o700); err != nil {
		return err
	}
	for name, ca := range map[string]*keyPair{
		"server-ca": &s.serverCA, "client-ca": &s.clientCA, "request-header-ca": &s.proxyCA,
	} {
		*ca, err = ensureCA(s.tlsPath(name))
		if err != nil {
			return err
		}
	}
	// The lab's etcd has no TLS, but its authorities belong to the bootstrap data.
	for _, name := range []string{"etcd/server-ca", "etcd/peer-ca"} {
		if _, err := ensureCA(s.tlsPath(name)); err != nil {
			return err
		}
	}
	if _, err := readOrCreate(s.config.path("server/cred/ipsec.psk"), randomHex(96)); err != nil {
		return err
	}
	if err := writePasswords(s.config.path("server/cred/passwd"), s.passwords); err != nil {
		return err
	}
	_, serviceKey, err := newKey()
	if err != nil {
		return err
	}
	if _, err := readOrCreate(s.tlsPath("service.key"), string(serviceKey)); err != nil {
		return err
	}

	ensure := func(name string, ca keyPair, l leaf) keyPair {
		pair, failure := l.ensure(s.tlsPath(name), ca)
		err = errors.Join(err, failure)
		return pair
	}
	masters := []string{"system:masters"}
	s.serving = ensure("serving-kube-apiserver", s.serverCA, leaf{name: "kube-apiserver", hosts: s.hostNames()})
	s.proxyClient = ensure("client-auth-proxy", s.proxyCA, leaf{name: "system:auth-proxy"})
	s.admin = ensure("client-admin", s.clientCA, leaf{name: "system:admin", groups: masters})
	ensure("client-kube-apiserver", s.clientCA, leaf{name: "system:apiserver", groups: masters})
	controller := ensure("client-controller", s.clientCA, leaf{name: "system:kube-controller-manager"})
	scheduler := ensure("client-scheduler", s.clientCA, leaf{name: "system:kube-scheduler"})
	if err != nil {
		return err
	}
	s.api = client{url: "https://" + localAPI, transport: newTransport(s.serverCA.crt, s.admin.Certificate)}
	return files{
		"controller.kubeconfig": kubeconfig(s.api.url, "default", s.serverCA.crt, controller),
		"scheduler.kubeconfig":  kubeconfig(s.api.url, "default", s.serverCA.crt, scheduler),
	}.write(s.config.path("server/cred"))
}

// writeLogins writes the tokens and the kubeconfig with which people and other nodes log in to this server.
func (s *server) writeLogins() error { return errors.Join(s.writeTokens(), s.writeAdminKubeconfig()) }

func (s *server) hostNames() []string {
	return slices.Concat([]string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc",
		"kubernetes.default.svc." + s.settings.Critical.get("cluster-domain"),
		"localhost", "127.0.0.1", "::1", s.Name, s.settings.serviceIPs(1)[0],
	}, s.IPs, s.config.items("node-external-ip"), s.config.items("advertise-address"), s.config.items("tls-san"))
}

func (s *server) writeTokens() error {
	path := func(name string) string { return s.config.path("server", name) }
	write := func(name, user string) error {
		return writeFile(path(name), []byte(secureToken(s.serverCA.crt, user, s.passwords[user])+"\n"))
	}
	link := func(name string) error {
		_ = os.Remove(path(name)) // if this matters, the link fails
		return os.Symlink(path("token"), path(name))
	}
	if err := errors.Join(write("token", "server"), link("node-token")); err != nil {
		return err
	}
	if s.passwords["node"] == s.passwords["server"] {
		return link("agent-token")
	}
	return write("agent-token", "node")
}

func (s *server) writeAdminKubeconfig() error {
	path := cmp.Or(s.config.get("write-kubeconfig"), adminKubeconfig)
	name := cmp.Or(s.config.get("write-kubeconfig-name"), "default")
	mode, err := strconv.ParseUint(cmp.Or(s.config.get("write-kubeconfig-mode"), "600"), 8, 32)
	if err != nil {
		return fmt.Errorf("write-kubeconfig-mode: %w", err)
	}
	if err := writeFile(path, kubeconfig(supervisorURL, name, s.serverCA.crt, s.admin)); err != nil {
		return err
	}
	return os.Chmod(path, fs.FileMode(mode))
}

// nodeCredentials issues what a kubelet and kube-proxy need. Nodes get new ones at every start.
func (s *server) nodeCredentials(id identity) (files, error) {
	all := files{"server-ca.crt": s.serverCA.crt, "client-ca.crt": s.clientCA.crt}
	for name, l := range map[string]leaf{
		"serving-kubelet":   {name: id.Name, hosts: append([]string{id.Name, "localhost", "127.0.0.1"}, id.IPs...)},
		"client-kubelet":    {name: "system:node:" + id.Name, groups: []string{"system:nodes"}},
		"client-kube-proxy": {name: "system:kube-proxy"},
	} {
		ca := s.clientCA
		if l.hosts != nil {
			ca = s.serverCA
		}
		pair, err := ca.sign(l.template(), leafLife)
		if err != nil {
			return nil, err
		}
		all[name+".crt"], all[name+".key"] = pair.crt, pair.key
	}
	return all, nil
}

// Package lab is an offline test bed: a simulated Proxmox VE cluster whose VMs are real Linux
// guests, a mirror for what they download, and Pulumi, all in a network with no route out.
//
// A process can hold several labs at once. They need root on Linux.
package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
	"github.com/proxk3s/pulumi-proxk3s/lab/mirror"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// MirrorURL is where guests and hosts download from.
const MirrorURL = "http://" + mirrorAddress

const mirrorAddress = Gateway + ":8080"

var hosts = []pve.Host{
	{Name: "pve1", Address: netip.MustParseAddr("10.99.0.11")},
	{Name: "pve2", Address: netip.MustParseAddr("10.99.0.12")},
	{Name: "pve3", Address: netip.MustParseAddr("10.99.0.13")},
}

// Options configure a lab. The zero value gives the usual lab.
type Options struct {
	// PVEVersion is "8.4" or "9.1". The default is $LAB_PVE_VERSION, or else "9.1".
	PVEVersion string
	// FromSource keeps the checkout's Pulumi.yaml, so that Pulumi compiles the program and its
	// plugin on every run, as it does for users.
	FromSource bool
	// Release is an earlier version of proxk3s, which is built from the checkout's history. The lab runs it
	// until Upgrade is called, with the stack files of that version. It cannot be
	// combined with FromSource.
	Release string
	// PoolToken makes the token as docs/proxmox.md says, so that it may change only the VMs of one resource pool.
	// Otherwise it may change every VM, as the tokens of 0.1.0 do, and can also play the administrator in a script.
	PoolToken bool
	// Bare leaves out the product: nothing of it is compiled, and the project directory is empty.
	Bare bool
	// Hypervisor, if set, stands between the Proxmox simulator and the guests.
	Hypervisor func(guests pve.Hypervisor) pve.Hypervisor
}

// Lab is a running lab.
type Lab struct {
	// PVE is the Proxmox simulator.
	PVE *pve.Simulator
	// Guests gives access to the inside of the VMs, by VMID.
	Guests *guest.Hypervisor
	// Mirror serves images, packages and K3s at MirrorURL.
	Mirror *mirror.Mirror
	// Token is an API token, as user@realm!id=secret.
	Token string
	// Dir is the scratch project, in which commands run.
	Dir string
	// Backend is the directory of Pulumi's state.
	Backend string

	options Options
	parts   parts
	root    string
	network *guest.Network
	env     []string
	// undo holds the cleanup functions. Close calls them in reverse order.
	undo []func() error
}

// Start installs what is missing and starts a lab, which lasts until Close. It has no VMs yet.
func Start(ctx context.Context, options Options) (*Lab, error) {
	options.PVEVersion = cmp.Or(options.PVEVersion, os.Getenv("LAB_PVE_VERSION"), string(pve.V9))
	if version := pve.Version(options.PVEVersion); version != pve.V8 && version != pve.V9 {
		return nil, fmt.Errorf("the lab cannot simulate Proxmox VE %q: choose %s or %s", version, pve.V8, pve.V9)
	}
	parts, err := prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	l := &Lab{options: options, parts: parts}
	for _, step := range []func() error{
		l.makeRoot, l.startNetwork, l.startGuests, l.startMirror, l.startProxmox, l.makeEnvironment,
		func() error { return l.makeProject(ctx) },
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// Close ends every guest and command of the lab, and removes its files.
func (l *Lab) Close() error {
	var errs []error
	for _, undo := range slices.Backward(l.undo) {
		errs = append(errs, undo())
	}
	l.undo = nil
	return errors.Join(errs...)
}

// Dial connects to a numeric address in the lab.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return l.network.Dial(ctx, network, address)
}

// Listen listens on one of the lab's own addresses, such as its loopback.
func (l *Lab) Listen(address string) (net.Listener, error) { return l.network.Listen(address) }

// Client returns an HTTP client that runs in the lab's network and trusts the simulator.
func (l *Lab) Client() *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(l.PVE.CACert())
	return l.client(&tls.Config{RootCAs: roots})
}

func (l *Lab) client(config *tls.Config) *http.Client {
	// An idle connection would keep the namespace alive after Close.
	return &http.Client{
		Transport: &http.Transport{DialContext: l.Dial, TLSClientConfig: config, DisableKeepAlives: true},
	}
}

func (l *Lab) startGuests() (err error) {
	l.Guests, err = guest.New(guest.Config{
		Dir:       filepath.Join(l.root, guestsDir),
		Name:      filepath.Base(l.root),
		Image:     l.parts.Image,
		Programs:  l.parts.Kubernetes,
		AptSource: mirror.AptSource(MirrorURL),
		Network:   l.network,
		Log:       os.Stderr,
	})
	if err != nil {
		return err
	}
	l.undo = append(l.undo, l.Guests.Close)
	return nil
}

func (l *Lab) startMirror() error {
	k3s, err := os.ReadFile(l.parts.k3s)
	if err != nil {
		return err
	}
	listener, err := l.network.Listen(mirrorAddress)
	if err != nil {
		return err
	}
	l.Mirror = mirror.New(k3s)
	l.Mirror.ServeK3s(l.parts.realK3s)
	server := &http.Server{Handler: l.Mirror, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // It returns only on Close.
	l.undo = append(l.undo, server.Close)
	return nil
}

func (l *Lab) startProxmox() (err error) {
	config := pve.Config{
		Version:    pve.Version(l.options.PVEVersion),
		Hosts:      hosts,
		Gateway:    within(CIDR, Gateway),
		Hypervisor: l.Guests,
		Client:     l.client(nil),
		SchemaDir:  os.Getenv("LAB_API_SCHEMAS"),
	}
	if l.parts.realK3s != nil {
		config.Hypervisor = realK3sGuests{l.Guests}
	}
	if wrap := l.options.Hypervisor; wrap != nil {
		config.Hypervisor = wrap(config.Hypervisor)
	}
	if path := os.Getenv("LAB_REQUEST_LOG"); path != "" {
		log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return fmt.Errorf("opening $LAB_REQUEST_LOG: %w", err)
		}
		l.undo = append(l.undo, log.Close)
		config.RequestLog = log
	}
	l.PVE, err = pve.New(config)
	if err != nil {
		return err
	}
	l.undo = append(l.undo, l.PVE.Close)

	for _, host := range hosts {
		listener, err := l.network.Listen(net.JoinHostPort(host.Address.String(), "8006"))
		if err != nil {
			return err
		}
		if err := l.PVE.ServeHost(host.Name, listener); err != nil {
			return errors.Join(err, listener.Close())
		}
	}

	script := pve.WideTokenScript
	if l.options.PoolToken {
		// The token is created with exactly the commands in the docs. This proves that the documented
		// privileges are enough.
		guide, err := os.ReadFile(filepath.Join(l.parts.checkout, "docs", "proxmox.md"))
		if err != nil {
			return err
		}
		script = string(guide)
	}
	l.Token, err = l.PVE.PveumScript(script)
	if err != nil {
		return fmt.Errorf("making the API token: %w", err)
	}
	return nil
}

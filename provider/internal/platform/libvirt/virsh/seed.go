package virsh

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// seed is what cloud-init's NoCloud datasource reads. Its files are JSON, which every YAML parser
// reads alike; unquoted, some MACs would be numbers.
type seed struct {
	files  map[string]string
	digest string
}

type object = map[string]any

func newSeed(spec Spec) seed {
	userData := "#cloud-config\n" + toJSON(object{
		"hostname":         spec.OwnerRef.Name,
		"manage_etc_hosts": "localhost",
		"users": []object{{
			"name": spec.User, "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL",
			"lock_passwd": true, "ssh_authorized_keys": []string{spec.AuthorizedKey},
		}},
		"ssh_pwauth": false,
		"ssh_keys":   object{"ed25519_private": spec.HostPrivateKey, "ed25519_public": spec.HostPublicKey},
	})
	network := toJSON(networkConfig(spec))
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(userData+network)))[:32]
	return seed{digest: digest, files: map[string]string{
		"user-data":      userData,
		"network-config": network,
		// cloud-init applies a changed seed only if the instance ID has changed too.
		"meta-data": toJSON(object{"instance-id": digest, "local-hostname": spec.OwnerRef.Name}),
	}}
}

func networkConfig(spec Spec) object {
	ethernets := object{}
	for i, nic := range spec.NICs {
		// Of several default routes, the first NIC's wins.
		name, metric := fmt.Sprint("eth", i), 100*(i+1)
		config := object{"match": object{"macaddress": strings.ToLower(nic.MAC)}, "set-name": name}
		var addresses []string
		var routes []object
		for _, family := range []struct{ address, gateway, everywhere string }{
			{nic.Address, nic.Gateway, "0.0.0.0/0"}, {nic.Address6, nic.Gateway6, "::/0"},
		} {
			if family.address != "" {
				addresses = append(addresses, family.address)
				config["addresses"] = addresses
			}
			if family.gateway != "" {
				routes = append(routes, object{"to": family.everywhere, "via": family.gateway, "metric": metric})
				config["routes"] = routes
			}
		}
		if nic.Address == "" {
			// With the MAC as its DHCP identifier, a rebuilt machine keeps its lease.
			config["dhcp4"], config["dhcp-identifier"] = true, "mac"
			config["dhcp4-overrides"] = object{"route-metric": metric}
		}
		if nic.MTU != 0 {
			config["mtu"] = nic.MTU
		}
		nameservers := object{}
		if len(spec.DNS) > 0 {
			nameservers["addresses"] = spec.DNS
		}
		if spec.SearchDomain != nil && *spec.SearchDomain != "" {
			nameservers["search"] = []string{*spec.SearchDomain}
		}
		if len(nameservers) > 0 {
			config["nameservers"] = nameservers
		}
		ethernets[name] = config
	}
	return object{"version": 2, "ethernets": ethernets}
}

func toJSON(value object) string {
	text, _ := json.MarshalIndent(value, "", "  ") // It holds only strings, numbers and booleans.
	return string(text) + "\n"
}

// iso builds the seed's file system. The library works on files, so they are in a private directory for a moment.
func (s seed) iso() ([]byte, error) {
	dir, err := os.MkdirTemp("", "proxk3s-seed-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	contents := filepath.Join(dir, "contents")
	err = os.Mkdir(contents, 0o700)
	for name, text := range s.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(contents, name), []byte(text), 0o600))
	}
	if err != nil {
		return nil, err
	}
	image, err := os.OpenFile(filepath.Join(dir, "seed.iso"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	filesystem, err := iso9660.Create(file.New(image, false), 0, 0, 0, contents)
	if err != nil {
		return nil, err
	}
	if err := filesystem.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: "cidata"}); err != nil {
		return nil, err
	}
	return os.ReadFile(image.Name())
}

//go:embed scripts/seed.sh
var seedScript ssh.Script

func (h Host) writeSeed(ctx context.Context, v volume, s seed) error {
	iso, err := s.iso()
	if err != nil {
		return err
	}
	v.size = uint64(len(iso))
	definition, err := v.definition("raw")
	if err != nil {
		return err
	}
	return h.do(ctx, seedScript, ssh.Values{
		"pool": v.pool, "name": v.name(), "xml": definition, "iso": base64.StdEncoding.EncodeToString(iso),
	})
}

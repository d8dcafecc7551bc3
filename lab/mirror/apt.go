package mirror

import (
	_ "embed"
	"fmt"
	"path"
	"strconv"
)

// AptSource returns the line of sources.list for a mirror at url.
func AptSource(url string) string { return "deb [trusted=yes] " + url + "/apt ./" }

var (
	//go:embed guest-agent/qemu-guest-agent.service
	agentUnit []byte
	//go:embed guest-agent/generator.sh
	agentGenerator []byte
)

// debianPackage is a package with no dependencies.
type debianPackage struct {
	name     string
	version  string
	files    folder
	postinst string
}

func aptRepository(kernelSerial int) folder {
	packages := []debianPackage{
		{name: "qemu-guest-agent", version: "1", postinst: "systemctl daemon-reload", files: folder{
			"lib/systemd/system/qemu-guest-agent.service":    agentUnit,
			"lib/systemd/system-generators/qemu-guest-agent": agentGenerator,
			"usr/sbin/qemu-ga": script("exec sleep infinity"),
		}},
		{name: "lab-hello", version: "1", files: folder{"usr/bin/lab-hello": script("echo hello")}},
		{name: "lab-goodbye", version: "1", files: folder{"usr/bin/lab-goodbye": script("echo goodbye")}},
		{name: "lab-kernel", version: strconv.Itoa(kernelSerial), postinst: "touch /var/run/reboot-required"},
		// The stack "prod" installs these two. The image's packages conflict with lower version numbers.
		{name: "nfs-common", version: "1:2"},
		{name: "open-iscsi", version: "3"},
	}
	files := folder{}
	var index []byte
	for _, p := range packages {
		name, deb := p.name+"_all.deb", p.build()
		files[name] = deb
		index = fmt.Appendf(index, "%sFilename: %s\nSize: %d\nSHA256: %s\n\n", p.control(), name, len(deb), digest(deb))
	}
	files["Packages"] = index
	files["Release"] = fmt.Appendf(nil, "Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n %s %d Packages\n",
		digest(index), len(index))
	return files
}

func (p debianPackage) control() string {
	return fmt.Sprintf(
		"Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: proxk3s lab\nDescription: a stand-in\n",
		p.name, p.version)
}

// build lays the package out as deb(5) describes: an ar archive of a version and two tar archives.
func (p debianPackage) build() []byte {
	data := folder{}
	for name, content := range p.files {
		data["./"+name] = content
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			data["./"+dir+"/"] = nil
		}
	}
	deb := []byte("!<arch>\n")
	// Members must have even sizes, which these do.
	add := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", name, 0, 0, 0, 0o644, len(content), content)
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar", archive(folder{"./control": []byte(p.control()), "./postinst": script(p.postinst)}))
	add("data.tar", archive(data))
	return deb
}

func script(line string) []byte { return []byte("#!/bin/sh\n" + line + "\n") }

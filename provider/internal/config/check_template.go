package config

import (
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	checksumForm = NewPattern(`[0-9a-f]{64}|[0-9a-f]{128}`,
		"a SHA-256 or SHA-512 checksum; give its 64 or 128 hex digits")
	packageForm = NewPattern(`[a-z0-9][a-z0-9+.-]*[a-z0-9+](?::[a-z0-9]+)?(?:[=/][\w.+:~-]+)?`,
		"one package; give each its own entry, like nfs-common")
	timezoneForm = NewPattern(`[\w+-]+(?:/[\w+-]+)*`, "a time zone; use one like Europe/Berlin")
	localeForm   = NewPattern(`[A-Za-z_]+(?:\.[\w-]+)?(?:@\w+)?`, "a locale; use one like de_DE.UTF-8")
	keyboardForm = NewPattern(`[a-z]{2,8}`, "a keyboard layout; use one like us or de")
)

func (c *Checker) template(name string) {
	t, path, owner := c.Templates[name], KeyPath("templates", name), "template "+name
	c.Match(path, name, NameForm)
	switch {
	case t.ExistingVMID != 0:
		c.VMID(KeyPath(path, "existingVmId"), t.ExistingVMID, owner)
		c.RequireUnset(path, t, "beside existingVmId",
			append(strings.Fields("vmId release mirror image"), buildKeys...))
	case t.OnlyImage():
		c.source(path, t)
		// If build settings are given, the user forgot the VMID. Report that once, and not each setting.
		var scratch Checker
		scratch.RequireUnset(path, t, "", append([]string{"copies"}, buildKeys...))
		c.Require(len(scratch.Problems) == 0, KeyPath(path, "vmId"),
			"is required; give a free VMID, or existingVmId for a template that exists")
	default:
		c.VMID(KeyPath(path, "vmId"), t.VMID, owner)
		c.source(path, t)
		c.buildSettings(path, t)
		if c.Require(t.BuildAddress != "", KeyPath(path, "buildAddress"),
			"is required; give a free address for the VM that becomes the template") &&
			c.reference(KeyPath(path, "network"), t.Network, "networks", SortedKeys(c.Networks)) {
			c.Address(KeyPath(path, "buildAddress"), t.BuildAddress, t.Network, "the builder of "+owner)
		}
	}
	for _, host := range SortedKeys(t.Copies) {
		path := KeyPath(KeyPath(path, "copies"), host)
		c.Match(path, host, HostForm)
		c.Require(host != t.Host, path, "%s holds the template itself; remove this copy", host)
		c.VMID(path, t.Copies[host], "the copy of "+owner+" on "+host)
	}
}

func (c *Checker) source(path string, t spec.Template) {
	if t.Image == nil {
		c.Require(codeNames[t.Release] != "", KeyPath(path, "release"),
			"%q is not a known release; use 22.04, 24.04 or 26.04, or give an image", t.Release)
		c.URL(KeyPath(path, "mirror"), t.Mirror)
		return
	}
	c.Require(t.Release == "" && t.Mirror == "", KeyPath(path, "image"),
		"is set beside release or mirror; keep one source")
	c.image(KeyPath(path, "image"), *t.Image)
}

func (c *Checker) image(path string, image spec.Image) {
	c.Require((image.Checksum == "") != (image.ChecksumURL == ""), path,
		"must be verified one way; give either checksum or checksumUrl")
	c.URL(KeyPath(path, "url"), image.URL)
	c.MatchIfSet(KeyPath(path, "checksum"), image.Checksum, checksumForm)
	if image.ChecksumURL != "" {
		c.URL(KeyPath(path, "checksumUrl"), image.ChecksumURL)
	}
}

// buildKeys are the keys that have an effect only on a template that the stack builds.
var buildKeys = strings.Fields(
	"buildAddress network host datastore disk packages scripts timezone locale keyboard k3s proxy rebuild")

func (c *Checker) buildSettings(path string, t spec.Template) {
	c.MatchIfSet(KeyPath(path, "host"), t.Host, HostForm)
	c.Datastore(KeyPath(path, "datastore"), t.Datastore)
	c.Require(t.Disk >= 4, KeyPath(path, "disk"), "%dGiB cannot hold a cloud image; use 4GiB or more", t.Disk)
	c.packages(KeyPath(path, "packages"), t.Packages)
	c.proxy(KeyPath(path, "proxy"), t.Proxy)
	for i, script := range t.Scripts {
		c.text(ItemPath(KeyPath(path, "scripts"), i), script)
	}
	c.MatchIfSet(KeyPath(path, "timezone"), t.Timezone, timezoneForm)
	c.MatchIfSet(KeyPath(path, "locale"), t.Locale, localeForm)
	c.MatchIfSet(KeyPath(path, "keyboard"), t.Keyboard, keyboardForm)
	if t.K3s != nil {
		c.version(KeyPath(path, "k3s")+".version", t.K3s.Version)
		c.URL(KeyPath(path, "k3s")+".mirror", t.K3s.Mirror)
	}
	c.counters(path, map[string]int{"rebuild": t.Rebuild})
}

func (c *Checker) packages(path string, names []string) {
	for _, name := range names {
		if name != spec.Unknown {
			c.Match(path, name, packageForm)
		}
	}
}

// text checks free text that goes to a guest's shell. Such text can contain anything except NUL.
func (c *Checker) text(path, text string) {
	c.Require(!strings.Contains(text, "\x00"), path, "holds a NUL character; remove it")
}

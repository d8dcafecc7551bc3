package spec

import (
	"reflect"
	"strings"
)

var (
	checksumForm = newForm(`[0-9a-f]{64}|[0-9a-f]{128}`, "a SHA-256 or SHA-512 checksum; give its 64 or 128 hex digits")
	packageForm  = newForm(`[a-z0-9][a-z0-9+.-]*[a-z0-9+](?::[a-z0-9]+)?(?:[=/][\w.+:~-]+)?`, "one package; give each its own entry, like nfs-common")
	timezoneForm = newForm(`[\w+-]+(?:/[\w+-]+)*`, "a time zone; use one like Europe/Berlin")
	localeForm   = newForm(`[A-Za-z_]+(?:\.[\w-]+)?(?:@\w+)?`, "a locale; use one like de_DE.UTF-8")
	keyboardForm = newForm(`[a-z]{2,8}`, "a keyboard layout; use one like us or de")
)

func (c *checker) template(name string) {
	t, path, owner := c.Templates[name], child("templates", name), "template "+name
	c.match(path, name, nameForm)
	if t.Built() {
		if c.require(t.VMID != 0, child(path, "vmId"), "is required; give a free VMID, or existingVmId for a template that exists") {
			c.vmID(child(path, "vmId"), t.VMID, owner)
		}
		c.recipe(path, t)
		if c.require(t.BuildAddress != "", child(path, "buildAddress"), "is required; give a free address for the VM that becomes the template") &&
			c.reference(child(path, "network"), t.Network, "networks", sortedKeys(c.Networks)) {
			c.address(child(path, "buildAddress"), t.BuildAddress, t.Network, "the builder of "+owner)
		}
	} else {
		c.vmID(child(path, "existingVmId"), t.ExistingVMID, owner)
		c.onlyExisting(path, t)
	}
	for _, host := range sortedKeys(t.Copies) {
		path := child(child(path, "copies"), host)
		c.match(path, host, hostForm)
		c.require(host != t.Host, path, "%s holds the template itself; remove this copy", host)
		c.vmID(path, t.Copies[host], "the copy of "+owner+" on "+host)
	}
}

func (c *checker) recipe(path string, t Template) {
	if image := t.Image; image == nil {
		c.require(codeNames[t.Release] != "", child(path, "release"), "%q is not a known release; use 22.04, 24.04 or 26.04, or give an image", t.Release)
		c.url(child(path, "mirror"), t.Mirror)
	} else {
		path := child(path, "image")
		c.require(t.Release == "" && t.Mirror == "", path, "is set beside release or mirror; keep one source")
		c.require((image.Checksum == "") != (image.ChecksumURL == ""), path, "must be verified one way; give either checksum or checksumUrl")
		c.url(child(path, "url"), image.URL)
		c.matchIfSet(child(path, "checksum"), image.Checksum, checksumForm)
		if image.ChecksumURL != "" {
			c.url(child(path, "checksumUrl"), image.ChecksumURL)
		}
	}
	c.matchIfSet(child(path, "host"), t.Host, hostForm)
	c.datastore(child(path, "datastore"), t.Datastore)
	c.require(t.Disk >= 4, child(path, "disk"), "%dGiB cannot hold a cloud image; use 4GiB or more", t.Disk)
	for _, name := range t.Packages {
		if name != Unknown {
			c.match(child(path, "packages"), name, packageForm)
		}
	}
	for i, script := range t.Scripts {
		c.text(item(child(path, "scripts"), i), script)
	}
	c.matchIfSet(child(path, "timezone"), t.Timezone, timezoneForm)
	c.matchIfSet(child(path, "locale"), t.Locale, localeForm)
	c.matchIfSet(child(path, "keyboard"), t.Keyboard, keyboardForm)
	if t.K3s != nil {
		c.version(child(path, "k3s")+".version", t.K3s.Version)
		c.url(child(path, "k3s")+".mirror", t.K3s.Mirror)
	}
	c.counters(path, map[string]int{"rebuild": t.Rebuild})
}

// onlyExisting refuses a recipe that nothing would build.
func (c *checker) onlyExisting(path string, t Template) {
	t.ExistingVMID, t.Copies = 0, nil
	for field, value := range reflect.ValueOf(t).Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		c.require(value.IsZero(), child(path, key), "has no effect beside existingVmId; remove one of them")
	}
}

// text checks free text that goes to a guest's shell, which can hold anything but NUL.
func (c *checker) text(path, text string) {
	c.require(!strings.Contains(text, "\x00"), path, "holds a NUL character; remove it")
}

package resolve

import (
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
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
	switch {
	case t.ExistingVMID != 0:
		c.vmID(child(path, "existingVmId"), t.ExistingVMID, owner)
		c.unset(path, t, "beside existingVmId", append(strings.Fields("vmId release mirror image"), recipeKeys...))
	case t.OnlyImage():
		c.source(path, t)
		// A recipe says that the VMID was forgotten, which is one mistake and not many.
		var recipe checker
		recipe.unset(path, t, "", append([]string{"copies"}, recipeKeys...))
		c.require(len(recipe.problems) == 0, child(path, "vmId"), "is required; give a free VMID, or existingVmId for a template that exists")
	default:
		c.vmID(child(path, "vmId"), t.VMID, owner)
		c.source(path, t)
		c.recipe(path, t)
		if c.require(t.BuildAddress != "", child(path, "buildAddress"), "is required; give a free address for the VM that becomes the template") &&
			c.reference(child(path, "network"), t.Network, "networks", sortedKeys(c.Networks)) {
			c.address(child(path, "buildAddress"), t.BuildAddress, t.Network, "the builder of "+owner)
		}
	}
	for _, host := range sortedKeys(t.Copies) {
		path := child(child(path, "copies"), host)
		c.match(path, host, hostForm)
		c.require(host != t.Host, path, "%s holds the template itself; remove this copy", host)
		c.vmID(path, t.Copies[host], "the copy of "+owner+" on "+host)
	}
}

func (c *checker) source(path string, t spec.Template) {
	if t.Image == nil {
		c.require(codeNames[t.Release] != "", child(path, "release"), "%q is not a known release; use 22.04, 24.04 or 26.04, or give an image", t.Release)
		c.url(child(path, "mirror"), t.Mirror)
		return
	}
	c.require(t.Release == "" && t.Mirror == "", child(path, "image"), "is set beside release or mirror; keep one source")
	c.image(child(path, "image"), *t.Image)
}

func (c *checker) image(path string, image spec.Image) {
	c.require((image.Checksum == "") != (image.ChecksumURL == ""), path, "must be verified one way; give either checksum or checksumUrl")
	c.url(child(path, "url"), image.URL)
	c.matchIfSet(child(path, "checksum"), image.Checksum, checksumForm)
	if image.ChecksumURL != "" {
		c.url(child(path, "checksumUrl"), image.ChecksumURL)
	}
}

var recipeKeys = strings.Fields("buildAddress network host datastore disk packages scripts timezone locale keyboard k3s proxy rebuild")

func (c *checker) recipe(path string, t spec.Template) {
	c.matchIfSet(child(path, "host"), t.Host, hostForm)
	c.datastore(child(path, "datastore"), t.Datastore)
	c.require(t.Disk >= 4, child(path, "disk"), "%dGiB cannot hold a cloud image; use 4GiB or more", t.Disk)
	c.packages(child(path, "packages"), t.Packages)
	c.proxy(child(path, "proxy"), t.Proxy)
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

func (c *checker) packages(path string, names []string) {
	for _, name := range names {
		if name != spec.Unknown {
			c.match(path, name, packageForm)
		}
	}
}

// text checks free text that goes to a guest's shell, which can hold anything but NUL.
func (c *checker) text(path, text string) {
	c.require(!strings.Contains(text, "\x00"), path, "holds a NUL character; remove it")
}

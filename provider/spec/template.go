package spec

// Template is a Proxmox template: either built from a cloud image (vmId), or one that exists (existingVmId).
// With neither it is just the cloud image, for libvirt and for plain machines.
type Template struct {
	// The VMID of the template to build.
	VMID int `json:"vmId,omitempty"`
	// The VMID of a cloud-init template that exists already. It is never changed or removed.
	ExistingVMID int `json:"existingVmId,omitempty"`
	// Copies on other hosts: a VMID by host. With existingVmId, the copies must exist already.
	Copies map[string]int `json:"copies,omitempty"`
	// The Ubuntu release: 22.04, 24.04 or 26.04, or its code name. Default: 24.04.
	Release Release `json:"release,omitempty"`
	// A mirror of Ubuntu's cloud images. Default: https://cloud-images.ubuntu.com.
	Mirror string `json:"mirror,omitempty"`
	// Another cloud image instead of a release: a qcow2 file of a distribution with apt and cloud-init.
	Image *Image `json:"image,omitempty"`
	// A free address, used only while the template is built.
	BuildAddress string `json:"buildAddress,omitempty"`
	// The network of buildAddress. Default: the only one.
	Network string `json:"network,omitempty"`
	// The host that holds the template. Default: the first of proxmox.hosts.
	Host string `json:"host,omitempty"`
	// The storage for its disk. Default: proxmox.datastore.
	Datastore string `json:"datastore,omitempty"`
	// The size of its disk, and so the smallest that a node can have. Default: 8GiB.
	Disk GiB `json:"disk,omitempty"`
	// Packages to install, in addition to the guest agent.
	Packages []string `json:"packages,omitempty"`
	// Scripts to run as root, in order, after the packages. Without a #! line, bash -e runs them.
	Scripts []string `json:"scripts,omitempty"`
	// A time zone, such as Europe/Berlin.
	Timezone string `json:"timezone,omitempty"`
	// A locale, such as de_DE.UTF-8.
	Locale string `json:"locale,omitempty"`
	// A console keyboard layout, such as de.
	Keyboard string `json:"keyboard,omitempty"`
	// A K3s release to put in the template, so that nodes of that version download nothing.
	K3s *BakedK3s `json:"k3s,omitempty"`
	// An HTTP proxy for the builder.
	Proxy *Proxy `json:"proxy,omitempty"`
	// Raise it to build the template again, from the newest image.
	Rebuild int `json:"rebuild,omitempty"`
}

// Image is a cloud image, and how to verify it.
type Image struct {
	// Where the Proxmox or libvirt host downloads it.
	URL string `json:"url"`
	// Its SHA-256 or SHA-512 checksum, in hex.
	Checksum string `json:"checksum,omitempty"`
	// A SHA256SUMS or SHA512SUMS file that lists it, instead of checksum.
	ChecksumURL string `json:"checksumUrl,omitempty"`
}

// BakedK3s is a K3s release that a template holds.
type BakedK3s struct {
	// The release, such as v1.36.4+k3s1.
	Version Version `json:"version"`
	// A mirror of K3s's releases. Default: GitHub.
	Mirror string `json:"mirror,omitempty"`
	// Include the release's container images too.
	Images bool `json:"images,omitempty"`
}

// Built says whether this stack builds the template, rather than finding it.
func (t Template) Built() bool { return t.ExistingVMID == 0 && t.VMID != 0 }

// OnlyImage says whether there is no Proxmox template, so that VMs are made from the cloud image itself.
func (t Template) OnlyImage() bool { return t.ID() == 0 }

// ID is the template's VMID, whoever built it.
func (t Template) ID() int { return max(t.VMID, t.ExistingVMID) }

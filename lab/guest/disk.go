package guest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ImageMagic starts every cloud image that can be imported: it is the signature of the qcow2 format.
const ImageMagic = "QFI\xfb"

// A system disk is a directory holding "files", the overlay's writable layer, and "containerd", which
// cannot live on an overlay. A data disk is a sparse file.
func (h *Hypervisor) disk(id string) string { return h.path("disks", id) }

// ImportDisk makes a disk on which nothing is written yet. The image's text after ImageMagic becomes
// /etc/cloud/build.info, so that a guest shows which image it came from.
func (h *Hypervisor) ImportDisk(image []byte) (string, error) {
	info, ok := bytes.CutPrefix(image, []byte(ImageMagic))
	if !ok {
		return "", errors.New("not a qcow2 image: the lab boots only the cloud images of its mirror")
	}
	id := rand.Text()
	return id, errors.Join(
		writeFiles(filepath.Join(h.disk(id), "files"), map[string]string{"etc/cloud/build.info": string(info)}),
		os.Mkdir(filepath.Join(h.disk(id), "containerd"), 0o711),
	)
}

// WriteFiles puts files, by their paths in the guest, on a system disk that has never booted. They
// belong to root, and scripts become executable.
func (h *Hypervisor) WriteFiles(disk string, files map[string]string) error {
	root := filepath.Join(h.disk(disk), "files")
	for name := range files {
		if !filepath.IsLocal(strings.TrimPrefix(name, "/")) {
			return fmt.Errorf("%q is no path of a file in a guest", name)
		}
	}
	if err := writeFiles(root, files); err != nil {
		return err
	}
	// A directory on the disk hides the image's directory, including its mode, so copy the mode.
	for _, dir := range subdirectories(root)[1:] {
		name := strings.TrimPrefix(dir, root)
		info, err := os.Lstat(filepath.Join(h.config.Image, name))
		if err != nil {
			continue
		}
		if !info.IsDir() {
			return fmt.Errorf("cannot write below %s, which is a link or a file in the image", name)
		}
		if err := os.Chmod(dir, info.Mode()); err != nil {
			return err
		}
	}
	return nil
}

// BlankDisk makes a data disk of zeros, whose size is set when a guest gets it.
func (h *Hypervisor) BlankDisk() (string, error) {
	id := rand.Text()
	return id, errors.Join(os.MkdirAll(h.path("disks"), 0o755), os.WriteFile(h.disk(id), nil, 0o600))
}

// CloneDisk copies what was written on a disk.
func (h *Hypervisor) CloneDisk(source string) (string, error) {
	id := rand.Text()
	if _, err := output(exec.Command("cp", "--archive", "--reflink=auto", h.disk(source), h.disk(id))); err != nil {
		return "", errors.Join(fmt.Errorf("cloning disk %s: %w", source, err), os.RemoveAll(h.disk(id)))
	}
	return id, nil
}

// DeleteDisk erases a disk that no guest runs on.
func (h *Hypervisor) DeleteDisk(id string) error {
	h.mu.Lock()
	err := h.checkIdle(id)
	h.mu.Unlock()
	if err != nil {
		return err
	}
	return os.RemoveAll(h.disk(id))
}

// checkIdle fails if a disk is missing or in use. The caller must hold h.mu.
func (h *Hypervisor) checkIdle(id string) error {
	if _, err := os.Stat(h.disk(id)); id == "" || err != nil {
		return fmt.Errorf("disk %q does not exist", id)
	}
	for vmid, m := range h.machines {
		if m.running() && (m.boot.Disk == id || m.drives.has(id)) {
			return fmt.Errorf("disk %s is in use by VM %d", id, vmid)
		}
	}
	return nil
}

// Files returns the host directory with every file written on the disk that a guest last booted
// from, at the paths it has in the guest. Treat it as read-only.
func (h *Hypervisor) Files(vmid int) (string, error) {
	m := h.machine(vmid)
	if m == nil {
		return "", fmt.Errorf("VM %d was never started", vmid)
	}
	dir := filepath.Join(h.disk(m.boot.Disk), "files")
	_, err := os.Stat(dir)
	return dir, err
}

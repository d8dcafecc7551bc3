package k3s

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	// stagedBinary is where K3s is uploaded to. It is installed only if its version is the one that the stack declares.
	stagedBinary = "/var/lib/proxk3s/k3s"
	imagesFolder = "/var/lib/rancher/k3s/agent/images/"
)

var binaryNames = map[string]string{"amd64": "k3s", "arm64": "k3s-arm64", "arm": "k3s-armhf"}

// LocalFiles finds the files that a node gets from the machine that runs Pulumi. arch is empty for a VM.
func LocalFiles(
	cluster *spec.Cluster, n config.Node, arch string, cache guest.FileCache, problems *spec.Problems,
) (guest.Uploads, plan.LocalFiles) {
	uploads := cache.Files(n, problems)
	add := func(key, source, path, mode string) {
		upload, err := cache.Local(source, mode)
		uploads[path] = upload
		if err != nil {
			problems.Add(key, "%v", err)
		}
	}
	for i, archive := range cluster.ImageArchives {
		add(fmt.Sprintf("cluster.imageArchives[%d]", i), archive,
			fmt.Sprint(imagesFolder, "proxk3s-", state.Digest(archive)[:4], "-", filepath.Base(archive)), "644")
	}
	if config.LocalMirror(cluster) {
		arch = cmp.Or(arch, "amd64")
		// A mirror without a folder for the version holds a single release, as K3s's own build leaves it.
		folder := firstExisting(filepath.Join(cluster.Mirror, string(n.Version)), cluster.Mirror)
		release := func(source, path, mode string) {
			add("cluster.mirror", source, path, mode)
			listed, actual := listedChecksum(folder, arch, filepath.Base(source)), uploads[path].SHA256
			if listed != "" && actual != "" && listed != actual {
				problems.Add("cluster.mirror",
					"%s does not have the checksum that sha256sum-%s.txt lists; copy the release again", source, arch)
			}
		}
		release(filepath.Join(folder, binaryNames[arch]), stagedBinary, "755")
		if base := filepath.Join(folder, "k3s-airgap-images-"+arch); cluster.Images {
			source := firstExisting(base+".tar", base+".tar.gz", base+".tar.zst")
			release(source, imagesFolder+"proxk3s"+strings.TrimPrefix(source, base), "644")
		}
	}
	return uploads, plan.LocalFiles{Binary: uploads[stagedBinary].SHA256, All: uploads.Digest()}
}

// firstExisting returns the first path that exists, or else the last path.
func firstExisting(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return paths[len(paths)-1]
}

// listedChecksum returns the checksum that the release lists for a file. It is empty if there is no list, as for a K3s
// that the user built.
func listedChecksum(folder, arch, name string) string {
	list, _ := os.ReadFile(filepath.Join(folder, "sha256sum-"+arch+".txt"))
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		if len(fields) == 2 && filepath.Base(strings.TrimPrefix(fields[1], "*")) == name {
			return fields[0]
		}
	}
	return ""
}

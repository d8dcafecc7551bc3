package k3s

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	busyboxImage = "docker.io/library/busybox:lab"
	kubeVIPImage = "ghcr.io/kube-vip/kube-vip:v1.2.3"
)

// importImages builds the images that guests cannot pull, unless containerd has them already.
func importImages(ctx context.Context, isServer bool) error {
	ctr := []string{"--address", containerdSocket, "--namespace", "k8s.io", "images"}
	present, err := run(ctx, "ctr", append(ctr, "list", "--quiet")...)
	if err != nil || strings.Contains(present, busyboxImage) && (!isServer || strings.Contains(present, kubeVIPImage)) {
		return err
	}

	busybox, err := busyboxLayer(ctx)
	if err != nil {
		return err
	}
	archive := imageArchive{files: files{}}
	// This command is also every pod's pause process. A bare sleep would ignore SIGTERM as process 1.
	archive.add(busyboxImage, object{
		"Cmd": []string{"sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"},
	}, busybox)
	if isServer {
		self, err := os.ReadFile("/proc/self/exe")
		if err != nil {
			return err
		}
		archive.add(kubeVIPImage, object{"Entrypoint": []string{"/kube-vip"}}, busybox,
			tarball(files{"kube-vip": self}))
	}
	archive.files["manifest.json"] = toJSON(archive.manifest)

	cmd := exec.CommandContext(ctx, "ctr", append(ctr, "import", "-")...)
	cmd.Stdin = bytes.NewReader(tarball(archive.files))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("importing images: %w: %s", err, out)
	}
	return nil
}

// unpackers write an archive to standard output as a plain tar file, by the end of its name.
var unpackers = map[string]string{
	".tar": "cat", ".tar.gz": "zcat", ".tgz": "zcat", ".tar.zst": "zstdcat", ".tzst": "zstdcat",
	".tar.bz2": "busybox bzcat", ".tbz": "busybox bzcat", ".tar.lz4": "", ".txt": "",
}

// importArchives skips files of other names, and only logs a failure. Unlike K3s, it does not watch for new files.
func importArchives(ctx context.Context, dir string) {
	paths, _ := filepath.Glob(dir + "/*")
	for _, path := range paths {
		for suffix, unpack := range unpackers {
			if !strings.HasSuffix(path, suffix) {
				continue
			}
			logf("info", "Importing images from %s", path)
			err := notSimulated("a file of images ending in " + suffix)
			if unpack != "" {
				_, err = run(ctx, "bash", "-o", "pipefail", "-c",
					unpack+` <"$0" | ctr --address "$1" --namespace k8s.io images import --all-platforms -`,
					path, containerdSocket)
			}
			if err != nil {
				logf("error", "Failed to process image event: failed to import %s: %v", path, err)
			}
		}
	}
}

func busyboxLayer(ctx context.Context) ([]byte, error) {
	program, err := os.ReadFile("/bin/busybox")
	if err != nil {
		return nil, err
	}
	applets, err := run(ctx, "/bin/busybox", "--list")
	headers := []*tar.Header{{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			headers = append(headers, &tar.Header{
				Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox",
			})
		}
	}
	return tarball(files{"bin/busybox": program}, headers...), err
}

// imageArchive holds images in the format of `docker save`.
type imageArchive struct {
	files    files
	manifest []object
}

func (a *imageArchive) add(name string, settings object, layers ...[]byte) {
	var paths, ids []string
	for _, layer := range layers {
		id := digest(layer)
		a.files[id+".tar"] = layer
		paths, ids = append(paths, id+".tar"), append(ids, "sha256:"+id)
	}
	settings["Env"] = []string{"PATH=/bin"}
	image := toJSON(object{
		"os": "linux", "architecture": runtime.GOARCH, "config": settings,
		"rootfs": object{"type": "layers", "diff_ids": ids},
	})
	a.files[digest(image)+".json"] = image
	a.manifest = append(a.manifest, object{
		"Config": digest(image) + ".json", "RepoTags": []string{name}, "Layers": paths,
	})
}

// tarball archives executable files, followed by entries that have no contents. Writing to memory cannot fail.
func tarball(contents files, empty ...*tar.Header) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(contents[name]))})
		_, _ = w.Write(contents[name])
	}
	for _, header := range empty {
		_ = w.WriteHeader(header)
	}
	w.Close()
	return buf.Bytes()
}

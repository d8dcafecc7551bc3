package mirror

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
)

var ubuntuVersions = map[string]string{
	"/ubuntu/releases/jammy/release":    "22.04",
	"/ubuntu/releases/noble/release":    "24.04",
	"/ubuntu/releases/resolute/release": "26.04",
}

func ubuntuRelease(dir string, serial int) folder {
	version, ok := ubuntuVersions[dir]
	if !ok {
		return nil
	}
	name := fmt.Sprintf("ubuntu-%s-server-cloudimg-amd64", version)
	files := folder{
		name + ".img": fmt.Appendf(nil,
			"%sbuild_name: server\nrelease: %s\nserial: %d\n", guest.ImageMagic, version, serial),
		// Upstream lists many files, so a reader has to pick the right line.
		name + "-root.tar.xz": []byte("not a disk image\n"),
	}
	files["SHA256SUMS"] = checksums(files, "%s *%s\n")
	return files
}

// k3sVersion matches the releases that exist. Tests use a patch number of 50 or more for a missing release.
var k3sVersion = regexp.MustCompile(`^v\d+\.\d+\.[1-4]?\d\+k3s\d+$`)

// The files of a K3s release.
const (
	k3sBinary    = "k3s"
	k3sImages    = "k3s-airgap-images-amd64.tar.zst"
	k3sChecksums = "sha256sum-amd64.txt"
)

func k3sRelease(version string, executable []byte) folder {
	if !k3sVersion.MatchString(version) {
		return nil
	}
	files := folder{
		k3sBinary: stamp(executable, version),
		k3sImages: zstd(ImageArchive(AirgapImage(version))),
	}
	files[k3sChecksums] = checksums(files, "%s  %s\n")
	return files
}

// stamp appends a version to the stand-in, which reads it from the last line of its own executable.
func stamp(executable []byte, version string) []byte {
	return slices.Concat(executable, []byte("\nk3s-version:"+version+"\n"))
}

// K3s returns a K3s binary of any version, such as a self-built v1.34.3+k3s-1a2b3c4d.
func (m *Mirror) K3s(version string) []byte { return stamp(m.k3s, version) }

// AirgapImage names the one image in the airgap archive of a K3s release.
func AirgapImage(version string) string {
	return "docker.io/rancher/lab-airgap:" + strings.ReplaceAll(version, "+", "-")
}

// ImageArchive returns, in the format of `docker save`, an image that can be imported but has nothing to run.
func ImageArchive(name string) []byte {
	layer := archive(folder{"name": []byte(name)})
	return archive(folder{
		"layer.tar": layer,
		"config.json": fmt.Appendf(nil,
			`{"os":"linux","architecture":%q,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}`,
			runtime.GOARCH, digest(layer)),
		"manifest.json": fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, name),
	})
}

// checksums lists files in a format that takes the digest and the name.
func checksums(files folder, format string) []byte {
	var list []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		list = fmt.Appendf(list, format, digest(files[name]), name)
	}
	return list
}

// archive packs files with tar. Names that end in a slash are directories, and scripts are executable.
func archive(files folder) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}
		if name[len(name)-1] == '/' || bytes.HasPrefix(files[name], []byte("#!")) {
			header.Mode = 0o755
		}
		// Writing to memory cannot fail.
		_ = w.WriteHeader(header)
		_, _ = w.Write(files[name])
	}
	_ = w.Close()
	return packed.Bytes()
}

// zstd wraps up to 128 KiB in a Zstandard frame of one uncompressed block (RFC 8878).
func zstd(content []byte) []byte {
	const magic, noFlags, window128KiB, lastBlock = "\x28\xb5\x2f\xfd", 0, 7 << 3, 1
	block := len(content)<<3 | lastBlock
	header := append([]byte(magic), noFlags, window128KiB, byte(block), byte(block>>8), byte(block>>16))
	return append(header, content...)
}

// Pad gives the binary and the images of a K3s release these sizes in bytes, and returns their paths.
func (m *Mirror) Pad(version string, binarySize, imagesSize int) []string {
	// A reader of Zstandard passes over a skippable frame.
	const skippable = "\x50\x2a\x4d\x18"
	images := append(zstd(ImageArchive(AirgapImage(version))), skippable...)
	images = binary.LittleEndian.AppendUint32(images, uint32(imagesSize-len(images)-4))
	files := folder{
		k3sBinary: stamp(slices.Concat(m.k3s, make([]byte, binarySize-len(m.k3s))), version),
		k3sImages: slices.Concat(images, make([]byte, imagesSize-len(images))),
	}
	files[k3sChecksums] = checksums(files, "%s  %s\n")
	dir := "/k3s/" + version + "/"
	for name, content := range files {
		m.Publish(dir+name, content)
	}
	return []string{dir + k3sBinary, dir + k3sImages}
}

package tools

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// The versions that run in the guests, whichever K3s version is asked for.
const (
	KubernetesVersion = "1.34.3"
	EtcdVersion       = "3.4.16"
	HelmVersion       = "4.1.3"
)

var (
	kubernetesPrograms = []string{
		"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl", "kubeadm",
	}
	etcdPrograms = []string{"etcd", "etcdctl"}
)

func (c cache) kubernetes(ctx context.Context) (string, error) {
	build := releases{
		kubernetes: "https://dl.k8s.io/release",
		etcd:       "https://github.com/etcd-io/etcd/releases/download",
		helm:       "https://get.helm.sh",
	}.install
	if _, err := exec.LookPath("micromamba"); err == nil {
		build = fromConda
	}
	return c.ensure(ctx, recipe{
		name: "kubernetes",
		title: fmt.Sprintf("installing Kubernetes %s, etcd %s and Helm %s",
			KubernetesVersion, EtcdVersion, HelmVersion),
		key:   fmt.Sprint(KubernetesVersion, kubernetesPrograms, EtcdVersion, etcdPrograms, HelmVersion),
		build: build,
	})
}

func fromConda(ctx context.Context, dir string) error {
	return condaInstall(ctx, dir, slices.Concat(kubernetesPrograms, etcdPrograms, []string{"helm"}),
		"kubernetes-server="+KubernetesVersion,
		"kubernetes-node="+KubernetesVersion,
		"kubernetes-client="+KubernetesVersion,
		"etcd="+EtcdVersion,
		"kubernetes-helm="+HelmVersion)
}

// condaInstall puts programs of conda-forge's packages into dir.
func condaInstall(ctx context.Context, dir string, programs []string, packages ...string) error {
	prefix := filepath.Join(dir, "conda")
	args := []string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	if err := Run(ctx, nil, "micromamba", append(args, packages...)...); err != nil {
		return err
	}
	// The programs work without the rest of the conda environment.
	for _, name := range programs {
		if err := os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.RemoveAll(prefix)
}

// releases holds the base URLs of the projects' own downloads.
type releases struct{ kubernetes, etcd, helm string }

func (r releases) install(ctx context.Context, dir string) error {
	for _, name := range kubernetesPrograms {
		url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", r.kubernetes, KubernetesVersion, runtime.GOARCH, name)
		if err := download(ctx, url, url+".sha256", filepath.Join(dir, name)); err != nil {
			return err
		}
	}

	release := fmt.Sprintf("%s/v%s/", r.etcd, EtcdVersion)
	folder := fmt.Sprintf("etcd-v%s-linux-%s", EtcdVersion, runtime.GOARCH)
	if err := unpack(ctx, release+folder+".tar.gz", release+"SHA256SUMS", folder, etcdPrograms, dir); err != nil {
		return err
	}

	url := fmt.Sprintf("%s/helm-v%s-linux-%s.tar.gz", r.helm, HelmVersion, runtime.GOARCH)
	return unpack(ctx, url, url+".sha256sum", "linux-"+runtime.GOARCH, []string{"helm"}, dir)
}

// unpack puts programs from a folder of the archive at url into dir.
func unpack(ctx context.Context, url, sumsURL, folder string, programs []string, dir string) error {
	archive := filepath.Join(dir, path.Base(url))
	if err := download(ctx, url, sumsURL, archive); err != nil {
		return err
	}
	defer os.Remove(archive)
	args := []string{"--extract", "--no-same-owner", "--strip-components=1", "--file", archive, "--directory", dir}
	for _, name := range programs {
		args = append(args, folder+"/"+name)
	}
	return Run(ctx, nil, "tar", args...)
}

// download saves url as an executable file, if its digest matches the file at sumsURL. That file holds either one
// digest, or lines of digest and file name.
func download(ctx context.Context, url, sumsURL, file string) error {
	sums, err := get(ctx, sumsURL)
	if err != nil {
		return err
	}
	content, err := get(ctx, url)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	for line := range bytes.Lines(sums) {
		fields := strings.Fields(string(line))
		if slices.Equal(fields, []string{digest}) || slices.Equal(fields, []string{digest, path.Base(url)}) {
			return os.WriteFile(file, content, 0o755)
		}
	}
	return fmt.Errorf("%s does not match its checksum in %s: try again, and check any proxy in between", url, sumsURL)
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; with micromamba on PATH, conda-forge is used instead", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

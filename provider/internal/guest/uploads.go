package guest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Upload is a file for a guest. It is read from Source on the machine that runs Pulumi, or else it holds Content.
type Upload struct {
	Source  string `json:"source,omitempty"`
	Content string `json:"content,omitempty"`
	SHA256  string `json:"sha256"`
	Mode    string `json:"mode"`
	Owner   string `json:"owner"`
}

// Uploads are the files for one guest, by their path on the guest.
type Uploads map[string]Upload

// Digest returns a digest of the files' paths and contents, wherever they come from. It is empty if there are no files.
func (u Uploads) Digest() string {
	if len(u) == 0 {
		return ""
	}
	sums := map[string]string{}
	for path, upload := range u {
		sums[path] = upload.SHA256
	}
	return state.Digest(sums)
}

// FileCache hashes each local file once, however many guests get it.
type FileCache map[string]Upload

// Local returns the Upload for a local file. Its path may be relative to the project.
func (c FileCache) Local(source, mode string) (Upload, error) {
	upload, known := c[source]
	if !known {
		file, err := os.Open(source)
		if err != nil {
			return upload, fmt.Errorf("%w; give the path of a file on the machine that runs Pulumi", err)
		}
		defer file.Close()
		upload.SHA256, err = checksum(file)
		if err != nil {
			return upload, fmt.Errorf("%w; give the path of a file", err)
		}
		upload.Source, err = filepath.Abs(source)
		if err != nil {
			return upload, err
		}
		c[source] = upload
	}
	upload.Mode, upload.Owner = mode, "root"
	return upload, nil
}

// Files returns the uploads for the files that a node's pool declares.
func (c FileCache) Files(n config.Node, problems *spec.Problems) Uploads {
	uploads := Uploads{}
	for path, file := range n.Setup.Files {
		upload := Upload{Content: file.Content + string(file.Secret)}
		upload.SHA256, _ = checksum(strings.NewReader(upload.Content)) // Text can always be read.
		if file.Source != "" {
			var err error
			upload, err = c.Local(file.Source, file.Mode)
			if err != nil {
				problems.Add(n.Path(false, "", fmt.Sprintf("files[%q].source", path)), "%v", err)
			}
		}
		upload.Mode, upload.Owner = file.Mode, file.Owner
		uploads[path] = upload
	}
	return uploads
}

func checksum(content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

const sendTimeout = 2 * time.Hour

// send uploads the files, except for those that the guest has already.
func (u Uploads) send(ctx context.Context, session *ssh.Session) error {
	if len(u) == 0 {
		return nil
	}
	paths := slices.Sorted(maps.Keys(u))
	const sums = `while IFS= read -r path; do sha256sum 2>/dev/null <"$path" || echo none; done ` +
		`<<<"${in[paths]}" 2>/dev/null`
	output, err := session.Run(ctx, sendTimeout, sums, ssh.Values{"paths": strings.Join(paths, "\n")})
	if err != nil {
		return err
	}
	for i, has := range strings.Split(output, "\n") {
		if upload := u[paths[i]]; !strings.HasPrefix(has, upload.SHA256) {
			resource.Progress(ctx, "sending %s", paths[i])
			if err := upload.Send(ctx, session, paths[i]); err != nil {
				return fmt.Errorf("sending %s: %w", paths[i], err)
			}
		}
	}
	return nil
}

// Send uploads the file. It is moved to its path only once it has arrived completely.
func (u Upload) Send(ctx context.Context, session *ssh.Session, path string) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	var content io.Reader = strings.NewReader(u.Content)
	if u.Source != "" {
		file, err := os.Open(u.Source)
		if err != nil {
			return err
		}
		defer file.Close()
		content = file
	}
	_, err := session.Send(ctx, receiveScript, ssh.Values{"path": path, "sha256": u.SHA256, "mode": u.Mode}, content)
	return err
}

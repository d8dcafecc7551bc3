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

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Upload is a file for a guest, from the machine that runs Pulumi or else with this content.
type Upload struct {
	Source  string `json:"source,omitempty"`
	Content string `json:"content,omitempty"`
	SHA256  string `json:"sha256"`
	Mode    string `json:"mode"`
	Owner   string `json:"owner"`
}

// Uploads are by their path on the guest.
type Uploads map[string]Upload

// Digest is of what the files hold, wherever they come from. It is empty for none.
func (u Uploads) Digest() string {
	if len(u) == 0 {
		return ""
	}
	sums := map[string]string{}
	for path, upload := range u {
		sums[path] = upload.SHA256
	}
	return plan.Digest(sums)
}

// Shelf hashes each local file once, however many guests get it.
type Shelf map[string]Upload

// Local is the file at a path, which may be relative to the project.
func (s Shelf) Local(source, mode string) (Upload, error) {
	upload, known := s[source]
	if !known {
		file, err := os.Open(source)
		if err != nil {
			return upload, fmt.Errorf("%w; give the path of a file on the machine that runs Pulumi", err)
		}
		defer file.Close()
		if upload.SHA256, err = checksum(file); err != nil {
			return upload, fmt.Errorf("%w; give the path of a file", err)
		}
		if upload.Source, err = filepath.Abs(source); err != nil {
			return upload, err
		}
		s[source] = upload
	}
	upload.Mode, upload.Owner = mode, "root"
	return upload, nil
}

// Files are those of a node's pool.
func (s Shelf) Files(n resolve.Node, problems *spec.Problems) Uploads {
	uploads := Uploads{}
	for path, file := range n.Setup.Files {
		upload := Upload{Content: file.Content + string(file.Secret)}
		upload.SHA256, _ = checksum(strings.NewReader(upload.Content)) // Text can always be read.
		if file.Source != "" {
			var err error
			if upload, err = s.Local(file.Source, file.Mode); err != nil {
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

// send leaves out the files that the guest has already.
func (u Uploads) send(ctx context.Context, session *shell.Session) error {
	if len(u) == 0 {
		return nil
	}
	paths := slices.Sorted(maps.Keys(u))
	const sums = `while IFS= read -r path; do sha256sum 2>/dev/null <"$path" || echo none; done <<<"${in[paths]}" 2>/dev/null`
	output, err := session.Run(ctx, sendTimeout, sums, shell.Values{"paths": strings.Join(paths, "\n")})
	if err != nil {
		return err
	}
	for i, has := range strings.Split(output, "\n") {
		if upload := u[paths[i]]; !strings.HasPrefix(has, upload.SHA256) {
			step.Status(ctx, "sending %s", paths[i])
			if err := upload.Send(ctx, session, paths[i]); err != nil {
				return fmt.Errorf("sending %s: %w", paths[i], err)
			}
		}
	}
	return nil
}

// Send puts the file in place only once it has arrived whole.
func (u Upload) Send(ctx context.Context, session *shell.Session, path string) error {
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
	_, err := session.Send(ctx, receiveScript, shell.Values{"path": path, "sha256": u.SHA256, "mode": u.Mode}, content)
	return err
}

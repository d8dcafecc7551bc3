package k3s

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// certificate is `k3s certificate rotate`.
func certificate(args []string) error {
	if len(args) == 0 || args[0] != "rotate" {
		return notSimulated("certificate " + strings.Join(args, " "))
	}
	c, _, err := certificateFlags.load(args[1:])
	if err != nil {
		return err
	}
	var leaves []string
	for _, dir := range []string{"server/tls", "agent"} {
		paths, _ := filepath.Glob(c.path(dir, "*.crt"))
		for _, path := range paths {
			if !strings.HasSuffix(path, "-ca.crt") {
				leaves = append(leaves, strings.TrimSuffix(path, ".crt"))
			}
		}
	}
	if len(leaves) == 0 {
		return fmt.Errorf("no certificates in %s", c.path())
	}
	return rotateCertificates(leaves, c.path(fmt.Sprint("tls-", time.Now().Unix())))
}

// rotateCertificates only moves the leaf certificates to a backup folder. The next start issues new ones.
func rotateCertificates(leaves []string, backup string) error {
	if err := os.MkdirAll(backup, 0o700); err != nil {
		return err
	}
	for _, base := range leaves {
		for _, path := range []string{base + ".crt", base + ".key"} {
			if err := os.Rename(path, filepath.Join(backup, filepath.Base(path))); err != nil {
				return err
			}
		}
	}
	logf("info", "Successfully backed up certificates to %s, "+
		"please restart k3s server or agent to rotate certificates", backup)
	return nil
}

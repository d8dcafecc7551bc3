package k3s

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// certificate is `k3s certificate check|rotate`.
func certificate(args []string) error {
	if len(args) == 0 {
		return errors.New("usage: k3s certificate check|rotate")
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
	switch args[0] {
	case "check":
		return checkCertificates(leaves)
	case "rotate":
		return rotateCertificates(leaves, c.path(fmt.Sprint("tls-", time.Now().Unix())))
	}
	return notSimulated("certificate " + args[0])
}

func checkCertificates(leaves []string) error {
	for _, base := range leaves {
		pair, err := readPair(base)
		if err != nil {
			return err
		}
		level, state := "info", "is ok, expires"
		if left := time.Until(pair.Leaf.NotAfter); left < 0 {
			level, state = "error", "expired"
		} else if left < renewWithin {
			level, state = "warning", "will expire within 120 days"
		}
		logf(level, "%s.crt: certificate %s %s at %s", base, pair.Leaf.Subject, state,
			pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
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

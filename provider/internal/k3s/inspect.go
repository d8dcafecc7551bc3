package k3s

import (
	"context"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"regexp"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

//go:embed scripts/inspect.sh
var inspectScript ssh.Script

var versionLine = regexp.MustCompile(`(?m)^k3s version (\S+)`)

// Inspection is what a node reports about its K3s.
type Inspection struct {
	Version spec.Version
	// Expiry is when the first of the node's certificates expires.
	Expiry time.Time
	// Working says that K3s is active and, on a server, that its API is ready.
	Working bool
}

// Inspect asks a node about its K3s, without waiting for the node to come up. It changes nothing.
func (h Host) Inspect(ctx context.Context) (Inspection, error) {
	session := h.open()
	defer session.Close()
	state, err := session.state(ctx)
	if err != nil {
		return Inspection{}, err
	}
	output, err := session.Run(ctx, commandTimeout, inspectScript, nil)
	inspection := Inspection{Expiry: FirstExpiry([]byte(output)), Working: state.working}
	if match := versionLine.FindStringSubmatch(output); match != nil {
		inspection.Version = spec.Version(match[1])
	}
	return inspection, err
}

// FirstExpiry returns the earliest expiry of the PEM certificates in text, or the zero time if there are none.
func FirstExpiry(text []byte) (first time.Time) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err == nil && (first.IsZero() || certificate.NotAfter.Before(first)) {
			first = certificate.NotAfter
		}
	}
	return first
}

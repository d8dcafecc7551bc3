package provider

import (
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
)

// noteRestore takes up what `proxk3s restore` has done, or is about to.
func (p *clusterPlan) noteRestore() error {
	found, name := p.found, p.getenv(k3s.RestoredVariable)
	if found.Refound = p.getenv(k3s.RefoundVariable) != ""; found.Refound {
		found.NoteLost(p.ctx.Context())
	}
	if name == "" {
		return nil
	}
	seed, known := found.Known()[name]
	if !known || !seed.Server {
		return fmt.Errorf("%s names no server of this stack; unset it, and run `proxk3s restore`", k3s.RestoredVariable)
	}
	epoch, credentials, err := seed.Restored(p.ctx.Context(), found.Memory.Credentials)
	if err == nil && epoch > found.Charter.Epoch {
		found.Restored, found.Epoch, found.Memory.Credentials = name, epoch, credentials
	}
	return err
}

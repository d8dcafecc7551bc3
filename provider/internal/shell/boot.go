package shell

import (
	"context"
	_ "embed"
)

//go:embed booted.sh
var bootedScript Script

// Apt defines the function `apt`, for a script that it is put in front of.
//
//go:embed apt.sh
var Apt Script

// Booted fails until cloud-init has finished. It returns an ID that differs on each boot.
func (s *Session) Booted(ctx context.Context) (string, error) { return s.Try(ctx, bootedScript, nil) }

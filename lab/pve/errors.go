package pve

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// apiError is a refusal, as Proxmox words it.
type apiError struct {
	status  int
	message string
	params  map[string]string // what is wrong with each parameter
}

var (
	errInterrupted = fail("interrupted by signal")
	// errForbidden gives no reason. Proxmox answers like this when any one of several privileges
	// would have been enough.
	errForbidden = refuse(http.StatusForbidden, "Permission check failed")
)

func (e *apiError) Error() string {
	var text strings.Builder
	text.WriteString(e.message)
	for _, name := range slices.Sorted(maps.Keys(e.params)) {
		fmt.Fprintf(&text, " %s: %s", name, e.params[name])
	}
	return text.String()
}

func refuse(status int, format string, args ...any) error {
	return &apiError{status: status, message: fmt.Sprintf(format, args...)}
}

// fail is Proxmox's usual error: status 500, even for what is missing.
func fail(format string, args ...any) error {
	return refuse(http.StatusInternalServerError, format, args...)
}

// failIf lets a run of checks read as a list, with cmp.Or picking the first that fails.
func failIf(wrong bool, format string, args ...any) error {
	if wrong {
		return fail(format, args...)
	}
	return nil
}

func badParams(problems map[string]string) error {
	if len(problems) == 0 {
		return nil
	}
	return &apiError{http.StatusBadRequest, "Parameter verification failed.", problems}
}

func badParam(name, format string, args ...any) error {
	return badParams(map[string]string{name: fmt.Sprintf(format, args...)})
}

func forbidden(format string, args ...any) error {
	return refuse(http.StatusForbidden, "Permission check failed ("+format+")", args...)
}

// notSimulated refuses what Proxmox would do but the simulator cannot, rather than pretending.
func notSimulated(what string) error {
	return refuse(http.StatusNotImplemented, "%s is not simulated", what)
}

package k3s

import (
	"context"
	"net/http"
	"time"
)

type lease struct {
	Metadata metadata
	Spec     struct {
		HolderIdentity       string
		LeaseDurationSeconds int
	}
}

func leasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
}

// heldBy returns the Lease with another holder. Writing it fails if it has changed since it was read.
func (l lease) heldBy(holder string, duration time.Duration) object {
	return object{
		"metadata": object{"name": l.Metadata.Name, "resourceVersion": l.Metadata.ResourceVersion},
		"spec": object{
			"holderIdentity":       holder,
			"leaseDurationSeconds": int(duration.Seconds()),
			"renewTime":            time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		},
	}
}

// releaseLease lets the next candidate take a Lease at once, if its holder is leaving.
func releaseLease(ctx context.Context, api client, path string, leaving func(holder string) bool) error {
	var l lease
	if err := api.get(ctx, path, &l); err != nil || !leaving(l.Spec.HolderIdentity) {
		return err
	}
	return api.do(ctx, http.MethodPut, path, l.heldBy("", time.Second), nil)
}

// election is one candidate's view of a Lease.
type election struct {
	api                       client
	namespace, name, identity string
	duration                  time.Duration

	// seen is the Lease's latest version, and changed is when that version was first seen. The holder's
	// clock is never trusted.
	seen    string
	changed time.Time
}

func (e *election) path() string { return leasesPath(e.namespace) + "/" + e.name }

// try takes or renews the Lease, and reports whether this candidate holds it.
func (e *election) try(ctx context.Context) (bool, error) {
	l := lease{Metadata: metadata{Name: e.name}}
	method, path := http.MethodPut, e.path()
	if err := e.api.get(ctx, path, &l); hasStatus(err, http.StatusNotFound) {
		method, path = http.MethodPost, leasesPath(e.namespace)
	} else if err != nil {
		return false, err
	}
	if l.Metadata.ResourceVersion != e.seen {
		e.seen, e.changed = l.Metadata.ResourceVersion, time.Now()
	}
	expired := time.Since(e.changed) > time.Duration(l.Spec.LeaseDurationSeconds)*time.Second
	if holder := l.Spec.HolderIdentity; holder != "" && holder != e.identity && !expired {
		return false, nil
	}
	err := e.api.do(ctx, method, path, l.heldBy(e.identity, e.duration), nil)
	return err == nil, err
}

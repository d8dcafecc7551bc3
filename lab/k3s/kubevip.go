package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

// vip is the control plane's address, held by whichever pod has the lease.
type vip struct {
	address netip.Prefix
	iface   string
	election
}

// kubeVIP is `kube-vip manager`, for the control plane in ARP mode. It runs in a pod, beside busybox.
func kubeVIP(ctx context.Context, args []string) error {
	v, err := newVIP(ctx, args)
	if err != nil {
		return err
	}
	// An earlier pod may have been killed while it held the address.
	drop := func() { _ = v.ip(context.Background(), "del") }
	drop()
	defer drop()

	var n throttledLog
	var renewed time.Time
	retryPeriod, renewDeadline := envSeconds("vip_retryperiod", 2), envSeconds("vip_renewdeadline", 10)
	for ok := true; ok; ok = sleep(ctx, retryPeriod) {
		attempt, cancel := context.WithTimeout(ctx, renewDeadline/2)
		held, err := v.try(attempt)
		cancel()
		if err != nil {
			n.log("error retrieving resource lock "+v.name, err)
		}
		if held {
			renewed = time.Now()
			if err := v.announce(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		} else if !renewed.IsZero() && (err == nil || time.Since(renewed) > renewDeadline) {
			return errors.New("lost leadership, restarting kube-vip")
		}
	}
	drop()
	leaving, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return releaseLease(leaving, v.api, v.path(), func(holder string) bool { return holder == v.identity })
}

func newVIP(ctx context.Context, args []string) (v *vip, err error) {
	on := func(name string) bool {
		b, _ := strconv.ParseBool(os.Getenv(name))
		return b
	}
	if !slices.Equal(args, []string{"manager"}) || !on("cp_enable") || !on("vip_arp") {
		return nil, notSimulated("kube-vip, other than its manager with cp_enable and vip_arp,")
	}
	if on("svc_enable") {
		logf("warning", "%v", notSimulated("svc_enable"))
	}
	hostname, _ := os.Hostname()
	v = &vip{iface: os.Getenv("vip_interface"), election: election{
		namespace: cmp.Or(os.Getenv("cp_namespace"), "kube-system"),
		name:      cmp.Or(os.Getenv("vip_leasename"), "plndr-cp-lock"),
		identity:  cmp.Or(os.Getenv("vip_nodename"), hostname),
		duration:  envSeconds("vip_leaseduration", 15),
	}}
	v.address, err = netip.ParsePrefix(os.Getenv("address") + "/" + cmp.Or(os.Getenv("vip_subnet"), "32"))
	if err != nil {
		return nil, fmt.Errorf("address and vip_subnet: %w", err)
	}
	if v.iface == "" {
		v.iface, err = defaultInterface(ctx)
		if err != nil {
			return nil, err
		}
	}
	if link, err := net.InterfaceByName(v.iface); err != nil {
		return nil, fmt.Errorf(
			"checking interface: %[1]s is not valid interface, reason: get %[1]s failed, error: %[2]w", v.iface, err)
	} else if link.Flags&net.FlagRunning == 0 {
		return nil, fmt.Errorf("checking interface: %[1]s is not valid interface, reason: %[1]s interface is not up",
			v.iface)
	}
	v.api, err = inClusterClient()
	return v, err
}

func envSeconds(name string, fallback int) time.Duration {
	seconds, _ := strconv.Atoi(os.Getenv(name))
	return time.Duration(cmp.Or(seconds, fallback)) * time.Second
}

// inClusterClient is what kube-vip uses where there is no /etc/kubernetes/admin.conf, as on K3s.
func inClusterClient() (client, error) {
	ca, err := os.ReadFile(serviceAccountDir + "ca.crt")
	if err != nil {
		return client{}, err
	}
	bearer, err := os.ReadFile(serviceAccountDir + "token")
	address := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return client{
		url:           "https://" + address,
		transport:     newTransport(ca),
		authorization: "Bearer " + string(bearer),
	}, err
}

func (v *vip) ip(ctx context.Context, action string) error {
	_, err := run(ctx, "ip", "address", action, v.address.String(), "dev", v.iface)
	return err
}

// announce adds the address and tells the neighbours where it is.
func (v *vip) announce(ctx context.Context) error {
	if err := v.ip(ctx, "add"); err != nil && !errorContains(err, "File exists") {
		return err
	}
	_, err := run(ctx, "arping", "-U", "-c", "1", "-I", v.iface, v.address.Addr().String())
	return err
}

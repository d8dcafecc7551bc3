package proxmoxve

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// vm is a VM on a host, and the resource's properties.
type vm struct {
	*api
	node  string
	id    int
	state bridge.Object
}

type status struct{ Status, Lock string }

func (v *vm) path(tail string) string { return fmt.Sprintf("nodes/%s/qemu/%d/%s", v.node, v.id, tail) }

func (v *vm) seconds(timeout string) string { return strconv.Itoa(bridge.Number(v.state, timeout)) }

func (v *vm) within(ctx context.Context, timeout string) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, time.Duration(bridge.Number(v.state, timeout))*time.Second)
}

func (v *vm) status(ctx context.Context) (s status, err error) {
	err = v.do(ctx, "GET", v.path("status/current"), nil, &s)
	return s, wrap("error retrieving VM status", err)
}

func (v *vm) config(ctx context.Context) (params, error) {
	var values bridge.Object
	err := v.do(ctx, "GET", v.path("config"), nil, &values)
	config := params{}
	for key, value := range values {
		config[key] = fmt.Sprint(value)
	}
	return config, wrap(fmt.Sprint("error retrieving VM ", v.id), err)
}

func (v *vm) configure(ctx context.Context, change params) error {
	return wrap("error updating VM", retryOn(ctx, "got timeout", func() error {
		return v.do(ctx, "PUT", v.path("config"), change, nil)
	}))
}

// task makes a request that starts a task, and waits for its end.
func (v *vm) task(ctx context.Context, method, tail string, form params) error {
	var upid string
	if err := v.do(ctx, method, v.path(tail), form, &upid); err != nil {
		return err
	}
	var task struct{ Status, ExitStatus string }
	err := poll(ctx, func() (bool, error) {
		err := v.do(ctx, "GET", fmt.Sprintf("nodes/%s/tasks/%s/status", v.node, url.PathEscape(upid)), nil, &task)
		return task.Status != "running", err
	})
	tolerated := strings.HasPrefix(task.ExitStatus, "WARNINGS: ") && (tail == "clone" || tail == "status/start")
	if err == nil && task.ExitStatus != "OK" && !tolerated {
		return fmt.Errorf("task %q failed to complete with exit code: %s", upid, task.ExitStatus)
	}
	return wrap(fmt.Sprintf("error while waiting for task %q to complete", upid), err)
}

// awaitUnlock waits until the VM has no lock. It also keeps waiting after errors.
func (v *vm) awaitUnlock(ctx context.Context) error {
	return wrap(fmt.Sprintf("timeout while waiting for VM %d configuration to become unlocked", v.id),
		poll(ctx, func() (bool, error) {
			s, err := v.status(ctx)
			return err == nil && s.Lock == "", nil
		}))
}

// power starts, stops or shuts down, and waits for the status that should follow.
func (v *vm) power(ctx context.Context, action string) error {
	timeout, want, form := "timeoutStopVm", "stopped", params{}
	switch action {
	case "start":
		timeout, want, form = "timeoutStartVm", "running", params{"timeout": v.seconds("timeoutStartVm")}
	case "shutdown":
		timeout, form = "timeoutShutdownVm", params{"timeout": v.seconds("timeoutShutdownVm"), "forceStop": "1"}
	}
	ctx, cancel := v.within(ctx, timeout)
	defer cancel()
	if err := v.task(ctx, "POST", "status/"+action, form); err != nil {
		return wrap("error waiting for VM "+action, err)
	}
	return poll(ctx, func() (bool, error) {
		s, err := v.status(ctx)
		return s.Status == want, err
	})
}

// delete removes whatever VM has the ID on the recorded host, and fails if there is none.
func (v *vm) delete(ctx context.Context) error {
	s, err := v.status(ctx)
	if err == nil && s.Status != "stopped" {
		action := "shutdown"
		if v.state["stopOnDestroy"] == true {
			action = "stop"
		}
		err = v.power(ctx, action)
	}
	if err != nil {
		return err
	}
	err = retryOn(ctx, "received an HTTP", func() error {
		return v.task(ctx, "DELETE", "?destroy-unreferenced-disks=1&purge=1", nil)
	})
	if err != nil && !errors.Is(err, errMissing) {
		return wrap("error deleting VM", err)
	}
	return poll(ctx, func() (bool, error) {
		_, gone := v.status(ctx)
		return gone != nil, nil
	})
}

func poll(ctx context.Context, check func() (done bool, err error)) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// retryOn tries an action up to three times, as long as its error contains the phrase.
func retryOn(ctx context.Context, phrase string, try func() error) error {
	for n := 1; ; n++ {
		err := try()
		if err == nil || n == 3 || !strings.Contains(err.Error(), phrase) ||
			sleep(ctx, time.Duration(n)*time.Second) != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func wrap(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", step, err)
}

package pve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// task is a worker that goes on after its request was answered.
type task struct {
	sim            *Simulator
	host           *host
	pid            int
	kind, id, user string
	started, ended time.Time
	fault          Fault
	log            []string
	warnings       int
	err            error
	ctx            context.Context
	cancel         context.CancelFunc
	done           chan struct{}
}

func (t *task) upid() string {
	return fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", t.host.Name, t.pid, t.pid,
		t.started.Unix(), t.kind, t.id, t.user)
}

// MarshalText makes a task that a handler returns appear as its UPID.
func (t *task) MarshalText() ([]byte, error) { return []byte(t.upid()), nil }

func (c *call) fork(kind, id string, run func(*task) error) *task {
	t := &task{
		sim: c.Simulator, host: c.host, pid: 1000 + len(c.tasks), kind: kind, id: id, user: c.user,
		started: time.Now(), fault: c.fault, done: make(chan struct{}),
	}
	t.ctx, t.cancel = context.WithCancel(c.ctx)
	c.tasks = append(c.tasks, t)
	if c.ctx.Err() != nil || c.host.offline {
		t.finish(errInterrupted)
		return t
	}
	c.working.Go(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		t.finish(run(t))
	})
	return t
}

func (t *task) finish(err error) {
	t.err, t.ended = err, time.Now()
	if err != nil {
		t.printf("TASK ERROR: %v", err)
	} else {
		t.printf("TASK %s", t.exitStatus())
	}
	t.cancel()
	close(t.done)
}

// work is where a task spends its time. Only here can it be interrupted, or hit by an injected fault.
func (t *task) work() error {
	return cmp.Or(t.sim.sleep(t.ctx, t.sim.cfg.TaskTime+t.fault.Delay), t.fault.err())
}

func (t *task) printf(format string, args ...any) {
	t.log = append(t.log, fmt.Sprintf(format, args...))
}

// warn makes a task that succeeds end with another status than OK.
func (t *task) warn(text string) {
	t.warnings++
	t.printf("WARN: %s", text)
}

func (t *task) running() bool { return t.ended.IsZero() }

func (t *task) wait() error {
	t.sim.unlocked(func() { <-t.done })
	return t.err
}

// awaitFor gives a task some seconds to end. If it does, its result replaces its UPID in the reply.
func (t *task) awaitFor(seconds int) (any, error) {
	if seconds > 0 {
		t.sim.unlocked(func() {
			select {
			case <-t.done:
			case <-time.After(time.Duration(seconds) * time.Second):
			}
		})
	}
	if t.running() {
		return t, nil
	}
	return nil, t.err
}

func (t *task) exitStatus() string {
	if t.err != nil {
		return t.err.Error()
	}
	if t.warnings > 0 {
		return fmt.Sprint("WARNINGS: ", t.warnings)
	}
	return "OK"
}

func (t *task) describe() object {
	user, tokenName, isToken := strings.Cut(t.user, "!")
	o := object{
		"upid": t.upid(), "node": t.host.Name, "pid": t.pid, "pstart": t.pid,
		"starttime": t.started.Unix(), "type": t.kind, "id": t.id, "user": user,
	}
	if isToken {
		o["tokenid"] = tokenName
	}
	return o
}

// needOnTask lets users access their own tasks and those of their tokens, and a token only its own. Any other task
// needs the privilege.
func (c *call) needOnTask(t *task, privilege string) error {
	if t.user == c.user || strings.HasPrefix(t.user, c.user+"!") {
		return nil
	}
	return c.need("/nodes/"+t.host.Name, privilege)
}

func (c *call) findTask(privilege string) (*task, error) {
	for _, t := range c.tasks {
		if t.host == c.host && t.upid() == c.params["upid"] {
			return t, c.needOnTask(t, privilege)
		}
	}
	return nil, badParam("upid", "no such task")
}

func (c *call) taskStatus() (any, error) {
	t, err := c.findTask("Sys.Audit")
	if err != nil {
		return nil, err
	}
	o := t.describe()
	o["status"] = "running"
	if !t.running() {
		o["status"], o["exitstatus"] = "stopped", t.exitStatus()
	}
	return o, nil
}

func (c *call) taskLog() (any, error) {
	t, err := c.findTask("Sys.Audit")
	if err != nil {
		return nil, err
	}
	lines := []object{}
	for i, line := range t.log {
		lines = append(lines, object{"n": i + 1, "t": line})
	}
	return c.page(lines), nil
}

func (c *call) stopTask() (any, error) {
	t, err := c.findTask("Sys.Modify")
	if err == nil {
		t.cancel()
	}
	return nil, err
}

// listNodeTasks leaves out running tasks unless the source asks for them.
func (c *call) listNodeTasks() (any, error) {
	source := cmp.Or(c.params["source"], "archive")
	return c.page(c.listTasks(func(t *task) bool {
		return t.host == c.host &&
			(source == "all" || t.running() == (source == "active")) &&
			t.id == cmp.Or(c.params["vmid"], t.id) &&
			t.kind == cmp.Or(c.params["typefilter"], t.kind) &&
			strings.Contains(t.user, c.params["userfilter"]) &&
			(t.err != nil || !c.params.flag("errors"))
	})), nil
}

func (c *call) listClusterTasks() (any, error) {
	return c.listTasks(func(t *task) bool { return t.user == c.user || c.may("/", "Sys.Audit") }), nil
}

func (c *call) listTasks(wanted func(*task) bool) []object {
	list := []object{}
	for _, t := range slices.Backward(c.tasks) {
		if !wanted(t) || c.needOnTask(t, "Sys.Audit") != nil {
			continue
		}
		o := t.describe()
		if !t.running() {
			o["status"], o["endtime"] = t.exitStatus(), t.ended.Unix()
		}
		list = append(list, o)
	}
	return list
}

func (c *call) page(list []object) []object {
	list = list[min(max(c.params.number("start", 0), 0), len(list)):]
	if limit := c.params.number("limit", 50); limit > 0 && limit < len(list) {
		return list[:limit]
	}
	return list
}

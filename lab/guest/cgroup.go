package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is one control group. It lists the group's directory in each hierarchy.
type cgroup []string

// hostCgroup returns the place for a lab's cgroups, given the text of /proc/self/cgroup.
func hostCgroup(membership string) cgroup {
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err == nil {
		// In cgroup v2, a group that has processes, as ours does, cannot delegate controllers to its children.
		return cgroup{cgroupRoot}
	}
	// In cgroup v1, the guests go below this process's cgroup, and so stay within its limits.
	var group cgroup
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		dir := filepath.Join(cgroupRoot, hierarchy, fields[2])
		if _, err := os.Stat(dir); err == nil {
			group = append(group, dir)
		}
	}
	return group
}

func (c cgroup) child(name string) cgroup {
	var child cgroup
	for _, dir := range c {
		child = append(child, filepath.Join(dir, name))
	}
	return child
}

func (c cgroup) create() error {
	for _, dir := range c {
		parent := filepath.Dir(dir)
		err := errors.Join(
			delegate(parent),
			os.Mkdir(dir, 0o755),
			// A cgroup v1 cpuset accepts no process until it has cores and memory.
			inherit(parent, dir, "cpuset.cpus"),
			inherit(parent, dir, "cpuset.mems"),
		)
		if err != nil {
			return fmt.Errorf("making a cgroup: %w", err)
		}
	}
	return nil
}

func inherit(parent, dir, name string) error {
	if value, _ := os.ReadFile(filepath.Join(parent, name)); len(value) > 1 {
		return os.WriteFile(filepath.Join(dir, name), value, 0)
	}
	return nil
}

// delegate enables the cgroup v2 controllers that the kubelet needs for the children of dir.
func delegate(dir string) error {
	available, _ := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	for _, name := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(strings.Fields(string(available)), name) {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+"+name), 0); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the cgroup and all below it, killing the processes in them.
func (c cgroup) remove() error {
	deadline := time.Now().Add(30 * time.Second)
	for _, top := range c {
		for _, dir := range slices.Backward(subdirectories(top)) {
			err := os.Remove(dir)
			for errors.Is(err, syscall.EBUSY) && time.Now().Before(deadline) {
				killMembers(dir)
				time.Sleep(20 * time.Millisecond)
				err = os.Remove(dir)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func killMembers(dir string) {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, _ := strconv.Atoi(member); pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may just have exited
		}
	}
}

// subdirectories lists top and the directories below it, parents first.
func subdirectories(top string) []string {
	dirs := []string{top}
	entries, _ := os.ReadDir(top)
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, subdirectories(filepath.Join(top, entry.Name()))...)
		}
	}
	return dirs
}

package guest

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// loop is a block device that is backed by a file. The kernel releases it once neither this process nor a guest has it
// open, so it cannot outlive a lab that is killed.
type loop struct {
	device, file *os.File
}

func openLoop(path string) (*loop, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, fmt.Errorf("data disks need loop devices: %w", err)
	}
	defer control.Close()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	device, err := claimLoop(control, file)
	for errors.Is(err, unix.EBUSY) { // Another process took the device first.
		device, err = claimLoop(control, file)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("setting up a loop device: %w", err), file.Close())
	}
	return &loop{device, file}, nil
}

func claimLoop(control, file *os.File) (*os.File, error) {
	free, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", free), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

// resize takes effect at once, as it does in QEMU.
func (l *loop) resize(size int64) error {
	if err := l.file.Truncate(size); err != nil {
		return err
	}
	return unix.IoctlSetInt(int(l.device.Fd()), unix.LOOP_SET_CAPACITY, 0)
}

// numbers returns the device's major and minor number.
func (l *loop) numbers() (major, minor uint32, err error) {
	var stat unix.Stat_t
	err = unix.Fstat(int(l.device.Fd()), &stat)
	return unix.Major(stat.Rdev), unix.Minor(stat.Rdev), err
}

// close first moves the device past the end of its file. A guest that still has it mounted then gets I/O errors, as
// with any unplugged disk, and cannot write to a disk that now belongs to another guest.
func (l *loop) close() error {
	beyond := unix.LoopInfo64{Offset: 1 << 62, Flags: unix.LO_FLAGS_AUTOCLEAR}
	return errors.Join(unix.IoctlLoopSetStatus64(int(l.device.Fd()), &beyond), l.device.Close(), l.file.Close())
}

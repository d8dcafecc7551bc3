package ssh

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// WithJournal adds the gist of some systemd units' journal to a failure, if that can still be read from the guest.
func (s *Session) WithJournal(ctx context.Context, failure error, units string) error {
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	journal, err := s.Try(ctx, `journalctl --quiet --no-pager --boot --lines=5000 --unit="${in[units]}" | cut -c-400`,
		Values{"units": units})
	if err != nil || journal == "" {
		return failure
	}
	causes, last := gist(journal)
	if len(causes) > 0 {
		failure = fmt.Errorf("%w\nerrors in the journal of %s:\n%s", failure, s.Name, strings.Join(causes, "\n"))
	}
	return fmt.Errorf("%w\nlast journal lines of %s:\n%s", failure, s.Name, strings.Join(last, "\n"))
}

var (
	// K3s logs with logrus, Kubernetes with klog, etcd with zap, and cloud-init with Python's logging.
	fatalLine = regexp.MustCompile(`level=(fatal|panic)|: F\d{4} |"level":"(fatal|panic)"|: (panic|Error): `)
	errorLine = regexp.MustCompile(`level=error|: E\d{4} |"level":"error"|\[(ERROR|CRITICAL)\]`)
	// systemd names each container that outlives K3s, at each restart.
	leftOverLine = regexp.MustCompile(`left-over process|remains running after unit stopped|usually indicates unclean`)
	digits       = regexp.MustCompile(`\d+`)
)

// gist returns the latest fatal and error lines, and the last lines. A unit that fails is restarted every few seconds,
// so its last lines alone seldom hold the cause.
func gist(journal string) (causes, last []string) {
	lines := slices.DeleteFunc(strings.Split(journal, "\n"), leftOverLine.MatchString)
	seen := map[string]bool{}
	for _, kind := range []*regexp.Regexp{fatalLine, errorLine} {
		const most = 4
		var found []string
		for _, line := range slices.Backward(lines) {
			// Lines that differ only in times and process IDs are repeats.
			if message := digits.ReplaceAllString(line, ""); len(found) < most && kind.MatchString(line) && !seen[message] {
				found, seen[message] = append(found, line), true
			}
		}
		causes = append(causes, found...)
	}
	return causes, lines[max(0, len(lines)-15):]
}

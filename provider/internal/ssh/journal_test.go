package ssh

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCauseIsFoundInTheJournalOfARestartLoop(t *testing.T) {
	t.Parallel()
	var journal strings.Builder
	for pid := range 3 {
		fmt.Fprintf(&journal, "Jan 01 k3s[%d]: E0101 10:00:0%[1]d watch failed\n", pid)
		fmt.Fprintf(&journal, "Jan 01 k3s[%d]: level=fatal msg=\"token rejected\"\n", pid)
		journal.WriteString(strings.Repeat("Jan 01 k3s[9]: level=info msg=starting\n", 30))
		journal.WriteString(strings.Repeat("Jan 01 systemd[1]: k3s.service: Found left-over process 7\n", 30))
	}
	causes, last := gist(strings.TrimSpace(journal.String()))
	assert.Equal(t, []string{
		`Jan 01 k3s[2]: level=fatal msg="token rejected"`, "Jan 01 k3s[2]: E0101 10:00:02 watch failed",
	}, causes)
	assert.Equal(t, "Jan 01 k3s[9]: level=info msg=starting", last[len(last)-1])
}

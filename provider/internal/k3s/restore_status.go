package k3s

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

//go:embed scripts/restore_status.sh
var restoreStatusScript ssh.Script

// RestoreStatus is what restores have left on a server.
type RestoreStatus struct {
	// RestoreGeneration identifies the last restore that the server has been through, or the one that is Unfinished.
	RestoreGeneration int
	Unfinished        bool
	// Tokens belong to that restore generation. They are empty while the server holds no data of it.
	Tokens Credentials
	// AwaitedGeneration is the generation of a restore for which K3s is stopped here. RestoredServer is the one
	// that it began on.
	AwaitedGeneration int
	RestoredServer    string
}

// RestoreStatuses asks all the servers in parallel, and leaves out those that do not answer. It changes nothing.
func (s Servers) RestoreStatuses(ctx context.Context) map[string]RestoreStatus {
	statuses := map[string]RestoreStatus{}
	var mutex sync.Mutex
	var group sync.WaitGroup
	for _, server := range s {
		group.Go(func() {
			session := server.open()
			defer session.Close()
			if output, err := session.Run(ctx, commandTimeout, asideScript+restoreStatusScript, nil); err == nil {
				mutex.Lock()
				defer mutex.Unlock()
				statuses[server.Name] = parseRestoreStatus(output)
			}
		})
	}
	group.Wait()
	return statuses
}

func parseRestoreStatus(output string) (status RestoreStatus) {
	numbers, tokens, _ := strings.Cut(output, "\n")
	var intent int
	// The script always prints all four fields.
	_, _ = fmt.Sscan(numbers, &status.RestoreGeneration, &intent, &status.AwaitedGeneration, &status.RestoredServer)
	if intent > 0 && intent >= status.RestoreGeneration {
		status.RestoreGeneration, status.Unfinished = intent, true
	}
	server, rest, _ := strings.Cut(tokens, "\n")
	agent, former, _ := strings.Cut(rest, "\n")
	status.Tokens = Credentials{
		ServerToken: spec.Secret(server), AgentToken: spec.Secret(agent), FormerTokens: spec.Secret(former),
	}
	return status
}

// ServerTokens returns the tokens that the server's current data has had, and those of all data that restores have set
// aside on it.
func (h Host) ServerTokens(ctx context.Context) ([]spec.Secret, error) {
	session := h.open()
	defer session.Close()
	output, err := session.Run(ctx, commandTimeout,
		asideScript+`cut -f1 {"$data","$aside","$aside"/*}/server/token `+formerTokensFile+` 2>/dev/null || true`, nil)
	var tokens []spec.Secret
	for line := range strings.Lines(output) {
		tokens = append(tokens, spec.Secret(strings.TrimSpace(line)))
	}
	return tokens, err
}

// Answers says whether a host can be logged in to.
func (h Host) Answers(ctx context.Context) bool {
	_, answers := probe(ctx, h)
	return answers
}

// requireRestored fails unless this server has the restored data. It keeps a node from joining the cluster as it was
// before the restore, in a run that skipped the reset.
func (s session) requireRestored(ctx context.Context, restoreGeneration int) error {
	state, err := s.state(ctx)
	if err == nil && state.restoreGeneration != restoreGeneration {
		err = poll.Final(fmt.Errorf("%s does not have the restored data; run a plain `pulumi up`", s.Name))
	}
	return err
}

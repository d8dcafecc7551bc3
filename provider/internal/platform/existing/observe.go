package existing

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const lookTimeout = time.Minute

// observeAll adds to facts whose each of these machines is.
func observeAll(ctx context.Context, logins map[string]ssh.Host, owner string, facts *plan.Facts) {
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelLogins)
	for name, login := range logins {
		group.Go(func() error {
			machine := observeHost(ctx, login, owner)
			mutex.Lock()
			defer mutex.Unlock()
			facts.Observed[plan.RefTo(name, spec.PlatformExisting, 0)] = machine
			return nil
		})
	}
	_ = group.Wait() // A machine that does not answer is Unknown, which is no error.
}

// observeHost asks a machine whose it is. It changes nothing. One that does not answer, or cannot be logged in to, is
// Unknown. Without a host key, the one that it shows is trusted only if the login has no password to give away.
func observeHost(ctx context.Context, login ssh.Host, owner string) plan.Machine {
	session := login.Session()
	defer session.Close()
	if login.HostKey == "" && !hasPassword(login) {
		session.HostKey, _ = login.ScanKey(ctx) // No login is tried without one.
	}
	found, err := readMarkFiles(ctx, session)
	if err != nil {
		return plan.Machine{}
	}
	vm := plan.Machine{Presence: plan.Foreign, Description: "the host at " + login.Address}
	switch marker, name, _ := strings.Cut(found.mark, "/"); {
	case found.mark == "":
		return plan.Machine{Presence: plan.Absent}
	case marker != owner:
		vm.OtherOwner = true
	case name != login.Name:
		vm.Description = fmt.Sprintf("%s, which is this stack's node %s", vm.Description, name)
	default:
		vm.Presence, vm.Name, vm.Record = plan.Owned, name, found.record()
	}
	return vm
}

func hasPassword(login ssh.Host) bool { return login.Password != "" || login.SudoPassword != "" }

// markFiles are a machine's mark and record, as their files have them.
type markFiles struct{ mark, text string }

func (p markFiles) record() *state.MachineRecord { return state.DecodeRecord(p.text) }

// readScript starts a line of its own, whatever the user's shell has printed.
const readScript ssh.Script = `echo
for file in mark record.json; do
	text=
	[[ ! -e /var/lib/proxk3s/$file ]] || text=$(tr -d '\n' </var/lib/proxk3s/$file)
	echo "$file $text"
done`

func parseMarkFiles(output string) markFiles {
	r := parseReport(output)
	return markFiles{mark: r["mark"], text: r["record.json"]}
}

// readMarkFiles tries once, so that a machine that is down costs little time.
func readMarkFiles(ctx context.Context, session *ssh.Session) (markFiles, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	output, err := session.Try(ctx, readScript, nil)
	return parseMarkFiles(output), err
}

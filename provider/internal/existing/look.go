package existing

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
)

const lookTimeout = time.Minute

// Look asks a machine whose it is. It changes nothing. One that does not answer, or cannot be logged in to, is Unknown.
// Without a host key, the one that it shows is trusted only if the login has no password to give away.
func Look(ctx context.Context, login shell.Host, owner string) plan.VM {
	session := login.Session()
	defer session.Close()
	if login.HostKey == "" && !hasPassword(login) {
		session.HostKey, _ = login.ScanKey(ctx) // No login is tried without one.
	}
	found, err := glance(ctx, session)
	if err != nil {
		return plan.VM{}
	}
	vm := plan.VM{Standing: plan.Foreign, Occupant: "the host at " + login.Address}
	switch marker, name, _ := strings.Cut(found.mark, "/"); {
	case found.mark == "":
		return plan.VM{Standing: plan.Free}
	case marker != owner:
		vm.OtherOwner = true
	case name != login.Name:
		vm.Occupant = fmt.Sprintf("%s, which is this stack's node %s", vm.Occupant, name)
	default:
		vm.Standing, vm.Name, vm.Record = plan.Ours, name, found.record()
	}
	return vm
}

func hasPassword(login shell.Host) bool { return login.Password != "" || login.SudoPassword != "" }

// papers are a machine's mark and record, as their files have them.
type papers struct{ mark, text string }

func (p papers) record() *plan.Record { return guest.DecodeRecord(p.text) }

// readScript starts a line of its own, whatever the user's shell has printed.
const readScript shell.Script = `echo
for file in mark record.json; do
	text=
	[[ ! -e /var/lib/proxk3s/$file ]] || text=$(tr -d '\n' </var/lib/proxk3s/$file)
	echo "$file $text"
done`

func parsePapers(output string) papers {
	r := parseReport(output)
	return papers{mark: r["mark"], text: r["record.json"]}
}

// glance tries once, so that a machine that is down costs little time.
func glance(ctx context.Context, session *shell.Session) (papers, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	output, err := session.Try(ctx, readScript, nil)
	return parsePapers(output), err
}

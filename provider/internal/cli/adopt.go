package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/adopt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/backup"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/initialize"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/project"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/declared"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// adoptOptions are the flags of adopt, and what is made of them.
type adoptOptions struct {
	proxmoxFlags
	stack, backupFile, keyFile, server string
	yes                                bool

	user     terminal
	project  *project.Project
	adoption adopt.Adoption
	// key is the SSH key in keyFile, if it has no passphrase.
	key spec.Secret
	// notes are shown before the adoption's own lines.
	notes []string
}

func adoptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt",
		Short: "Take a running cluster back, or over, without restarting it",
		Long: "Take a running cluster back, or over, without restarting it.\n\n" +
			"With a stack file, it takes back the machines of a stack whose state or passphrase is lost.\n" +
			"With --server, it takes over a K3s that something else installed, and writes the stack file.\n" +
			"It logs in with a backup, a key or ssh-agent. It shows what it will do, and asks.\n" +
			"If it is interrupted, run it again.",
		Example: "  proxk3s adopt --backup home-20260301-120000.zip.age\n" +
			"  proxk3s adopt --server ubuntu@192.168.1.10 --endpoint pve1",
		Args: cobra.NoArgs,
	}
	var o adoptOptions
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&o.stack, "stack", "s", "", "the stack (default: the selected one, the only one, or home)")
	flags.StringVar(&o.backupFile, "backup", "", "log in with the key in this backup `file`")
	flags.StringVar(&o.keyFile, "key", "",
		"log in, or open the backup, with the private key in this `file` (default: ssh-agent, or yours in ~/.ssh)")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.StringVar(&o.server, "server", "", "take over the cluster of this server, as `USER@HOST[:PORT]`")
	o.addFlags(flags)
	flags.StringVar(&o.Name, "name", "", "the name of a cluster that is taken over (default: the stack's)")
	flags.StringVar(&o.K3sMirror, "k3s-mirror", "", "the `URL` of a mirror of K3s's releases, for such a cluster")
	asJSON := addJSONFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		o.user = newTerminal(command)
		if err := errors.Join(o.readInputs(command.InOrStdin()), o.readLogins()); err != nil {
			return err
		}
		if err := o.run(command.Context()); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), map[string]string{"cluster": o.adoption.Name(), "stack": o.stack})
		}
		_, err := fmt.Fprintf(command.OutOrStdout(),
			"The stack %s has adopted the cluster %s. Next: proxk3s backup\n", o.stack, o.adoption.Name())
		return err
	}
	return command
}

// readLogins collects the keys to log in with.
func (o *adoptOptions) readLogins() error {
	logins := &o.adoption.Logins
	logins.SudoPassword = sync.OnceValues(o.sudoPassword)
	asked := map[string]string{}
	passphrase := func(path string) (_ string, err error) {
		if asked[path] == "" {
			asked[path], err = o.user.keyPassphrase(path)
		}
		return asked[path], err
	}
	if o.keyFile != "" {
		key, locked, err := adopt.ReadKey(o.keyFile, passphrase)
		if err == nil && key == "" && o.backupFile == "" {
			err = fmt.Errorf("%s holds no private SSH key; name the file without .pub", o.keyFile)
		}
		if err != nil {
			return err
		}
		if logins.Keys, logins.Given = []spec.Secret{key}, key != ""; !locked {
			o.key = key
		}
	} else {
		logins.Keys = append([]spec.Secret{""}, adopt.UsualKeys()...)
	}
	if o.backupFile == "" {
		return nil
	}
	identities, err := backup.Identities(o.keyFile, passphrase)
	if err != nil {
		return err
	}
	manifest, err := backup.ReadManifest(o.backupFile, identities)
	if err != nil {
		return fmt.Errorf("%s: %w", o.backupFile, err)
	}
	if key := spec.Secret(manifest.SSHPrivateKey); key == "" {
		fmt.Fprintf(o.user, "%s is from 0.1.0, and holds no key to the nodes.\n", o.backupFile)
	} else {
		o.adoption.BackupKey, logins.Keys, logins.Given = key, append(logins.Keys, key), true
	}
	return nil
}

func (o *adoptOptions) sudoPassword() (spec.Secret, error) {
	const variable = "PROXK3S_SUDO_PASSWORD"
	if password := os.Getenv(variable); password != "" || o.user.input != nil {
		var err error
		if password == "" {
			password, err = o.user.AskSecret("The password that sudo asks for", "")
		}
		return spec.Secret(password), err
	}
	return "", errors.New("sudo asks for a password; run this on a terminal, or set " + variable)
}

func (o *adoptOptions) run(ctx context.Context) (err error) {
	var server ssh.Host
	if o.server != "" {
		if server, err = adopt.ParseServer(o.server); err != nil {
			return err
		}
	}
	if err := o.findProject(ctx); err != nil {
		return err
	}
	a := &o.adoption
	// A draft can be made again. The file of a stack whose passphrase was lost cannot.
	locked, _ := filepath.Glob(filepath.Join(o.project.Backups(), "locked-*", filepath.Base(o.project.File(o.stack))))
	if o.project.IsUnfinished(o.stack) && o.server != "" && len(locked) == 0 {
		if err := o.project.Discard(ctx, o.stack); err != nil {
			return err
		}
	}
	switch _, missing := os.Stat(o.project.File(o.stack)); {
	case o.project.IsUnfinished(o.stack) && len(locked) > 0:
		err = fmt.Errorf("%s lacks secrets, as an adoption was interrupted; copy %s over it, and run this again",
			o.project.File(o.stack), locked[len(locked)-1])
	case o.project.IsUnfinished(o.stack):
		err = fmt.Errorf("%s lacks secrets, as an adoption was interrupted; give --server again", o.project.File(o.stack))
	case missing == nil:
		a.Logins.User = server.User
		err = o.openStack(ctx)
	case o.server == "":
		err = fmt.Errorf("there is no %s; put the stack's file there, from Git or from a backup, "+
			"or name a server to take over with --server", o.project.File(o.stack))
	default:
		err = o.draftStack(ctx, server)
	}
	if err == nil {
		err = errors.Join(a.RequireCluster(), o.project.Chdir())
	}
	if err != nil {
		return err
	}
	a.StackName, a.Output = o.stack, o.user.Writer
	a.Confirm = func(changes []string) error { return confirm(o.user, append(o.notes, changes...), a.Name(), o.yes) }
	a.Up = func() error { return o.project.Up(ctx, o.stack, o.user.Writer) }
	return a.Run(ctx)
}

// findProject finds the project and the stack's name. Either may be new.
func (o *adoptOptions) findProject(ctx context.Context) (err error) {
	if found, err := project.Find(); err == nil && !found.HasStackFiles() && o.server == "" {
		return errors.New("this project has a program of its own, and only a stack file can adopt a cluster; " +
			"bring its state back with `pulumi stack import`, or write its arguments as a stack file in an empty folder")
	}
	if o.project, err = project.ForNewStack(); err != nil {
		return err
	}
	if o.user.input != nil {
		o.project.AskPassphrase = o.user.newPassphrase
	}
	if o.stack == "" && !o.project.IsNew() {
		o.stack, _ = o.project.Selected(ctx) // There may be no backend yet.
	}
	switch stacks := o.project.Stacks(); {
	case o.stack != "":
	case len(stacks) > 1:
		return fmt.Errorf("the project has the stacks %s; name one with --stack", strings.Join(stacks, ", "))
	default:
		o.stack = append(stacks, "home")[0]
	}
	return o.project.CheckPin()
}

// openStack reads a stack's file, and whatever state the stack has.
func (o *adoptOptions) openStack(ctx context.Context) error {
	if _, err := o.project.Write(); err != nil {
		return err
	}
	if err := ensureBackend(ctx, o.project, o.user); err != nil {
		return err
	}
	err := o.project.Ensure(ctx, o.stack)
	if err == nil {
		o.adoption.Stack, err = fromFile(ctx, o.project, o.stack)
	}
	if !errors.Is(err, project.ErrPassphrase) {
		return err
	}
	fmt.Fprintln(o.user, "This passphrase does not open the stack's secrets, so they are needed again.")
	reopened, err := o.project.Reopen(o.stack, o.lostSecret)
	if err != nil {
		return fmt.Errorf("nothing was changed:\n%w", err)
	}
	o.notes = append(o.notes,
		"stack "+o.stack+": make it again under this passphrase; its old file and state go to backups/")
	o.adoption.Stack = declared.FromFile(reopened.Stack, nil, nil, os.Getenv)
	o.adoption.Prepare = func() error { return o.project.Relock(ctx, o.stack, reopened) }
	return nil
}

// lostSecret returns a value that only a lost passphrase could decrypt, or "" if the stack can do without it.
func (o *adoptOptions) lostSecret(path string) (spec.Secret, error) {
	switch {
	case path == "cluster.serverToken", path == "cluster.agentToken", path == "cluster.ssh.privateKey":
		return "", nil // The tokens are on the servers, and the adoption chooses the key.
	case strings.HasSuffix(path, ".privateKey") && !strings.HasPrefix(path, "cluster.addons."):
		if o.key != "" {
			o.notes = append(o.notes, path+": store the key that you gave, encrypted")
		}
		return o.key, nil // Without one, the stack logs in through ssh-agent.
	case path == "proxmox.apiToken" && o.Token != "":
		return o.Token, nil
	case o.user.input != nil:
		value, err := o.user.AskSecret(path, "")
		return spec.Secret(value), err
	case path == "proxmox.apiToken":
		return "", errors.New("the passphrase is wrong or lost; if it is lost, give the API token with --token-file")
	}
	return "", fmt.Errorf("%s is encrypted with another passphrase; run this on a terminal, which asks for it", path)
}

// noProxmox is the endpoint of a cluster that has no VM there.
const noProxmox = "none"

// draftStack reads a cluster that no stack made.
func (o *adoptOptions) draftStack(ctx context.Context, server ssh.Host) (err error) {
	discovery := adopt.Discovery{
		Server: server, Logins: o.adoption.Logins, Mirror: o.K3sMirror, StoreKey: o.keyFile == "" || o.key != "",
		Name: cmp.Or(o.Name, initialize.ClusterName(filepath.Base(o.stack))),
	}
	if o.Endpoint != noProxmox {
		if discovery.Proxmox, discovery.Connection, err = initialize.LogIn(ctx, o.Choices, o.user); err != nil {
			return err
		}
	}
	draft, err := discovery.Run(ctx)
	if err != nil {
		return fmt.Errorf("nothing was changed:\n%w", err)
	}
	o.notes = append([]string{string(draft.File), "stack " + o.stack + ": write that to " + o.project.File(o.stack)},
		draft.Notes...)
	o.adoption.Logins.User = server.User
	o.adoption.Stack = declared.FromFile(draft.Stack, nil, nil, os.Getenv)
	o.adoption.Prepare = func() error { return createStack(ctx, o.project, o.stack, draft.File, draft.Secrets, o.user) }
	return nil
}

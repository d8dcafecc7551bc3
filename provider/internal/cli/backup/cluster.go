package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/declared"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Cluster is a stack's cluster, as the last run left it.
type Cluster struct {
	declared.Stack
	drivers  platform.Drivers
	observed *observe.Cluster
}

// Open loads the cluster from a stack's state. The stack must declare a cluster.
func Open(stack declared.Stack) (Cluster, error) {
	drivers := stack.Drivers()
	observed, err := observe.LoadCluster(stack.Prior, stack.Spec, drivers)
	return Cluster{stack, drivers, observed}, err
}

// servers lists the servers that have booted, sorted by name. They need not be recorded as Ready, because state may
// have lost that record.
func (c Cluster) servers() (servers []k3s.Host) {
	known := c.observed.BootedHosts()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if known[name].Server {
			servers = append(servers, known[name])
		}
	}
	return servers
}

var errStopped = errors.New("the cluster is stopped; remove cluster.stopped, and run `pulumi up`")

func (c Cluster) stopped() bool {
	return slices.ContainsFunc(c.servers(), func(server k3s.Host) bool {
		return c.observed.Records[server.Name].Drain.Stopped
	})
}

// Save takes a snapshot, checks it as a restore would, and writes a backup with it and the stack's file.
func (c Cluster) Save(ctx context.Context, path, stackFile string, recipients []age.Recipient) error {
	servers := c.servers()
	if len(servers) == 0 {
		return errors.New("the stack has no cluster yet; run `pulumi up`")
	}
	if c.stopped() {
		return errStopped
	}
	tempDir, err := os.MkdirTemp("", "proxk3s")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	downloaded := filepath.Join(tempDir, "taken")
	manifest := Manifest{
		Format: format, Cluster: c.Name(), Time: time.Now().UTC().Truncate(time.Second),
		Fixed: c.observed.Fixed(), ServerToken: string(c.observed.Record.Credentials.ServerToken),
		SSHPrivateKey: string(c.observed.Record.Credentials.PrivateKey),
		FormerTokens:  string(c.observed.Record.Credentials.FormerTokens),
	}
	err = createFile(downloaded, func(to io.Writer) error {
		server, err := k3s.Servers(servers).CopySnapshot(ctx, to)
		if err == nil {
			manifest.Version = c.observed.Records[server].RunningVersion()
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("taking a snapshot: %w\nsee `proxk3s status`, and `proxk3s backup list` for earlier ones",
			err)
	}
	snapshot, _, err := unpack(downloaded, tempDir)
	if err == nil {
		_, err = verify(snapshot, spec.Secret(manifest.ServerToken))
	}
	if errors.Is(err, errWrongToken) { // State may be older than a restore or a rotation.
		c.observed.UpdateTokens(ctx, servers)
		var tokens k3s.Credentials
		tokens, err = c.verifyWithServerTokens(ctx, snapshot)
		if err != nil {
			err = errors.New("neither the stack's token nor any on the servers opens it")
		}
		tokens = c.observed.Record.Credentials.Restored(tokens)
		manifest.ServerToken, manifest.FormerTokens = string(tokens.ServerToken), string(tokens.FormerTokens)
	}
	if err != nil {
		return fmt.Errorf("the snapshot could not be restored, so it was not saved: %w", err)
	}
	files := map[string]string{snapshotEntry: snapshot}
	if _, err := os.Stat(stackFile); err == nil { // Some backends keep the config themselves.
		files[filepath.Base(stackFile)] = stackFile
	}
	return write(path, manifest, files, recipients...)
}

// store is a place that keeps snapshots: a server or an S3 bucket.
type store interface {
	Snapshots(ctx context.Context) ([]k3s.Snapshot, error)
	FetchSnapshot(ctx context.Context, name string, to io.Writer) error
}

// stores returns the stores by the prefix that names them in a source: a server's name, or "s3".
func (c Cluster) stores() map[string]store {
	stores := map[string]store{}
	for _, server := range c.servers() {
		stores[server.Name] = server
	}
	if s3 := c.Spec.Cluster.Snapshots.S3; s3 != nil {
		stores["s3"] = bucket(*s3)
	}
	return stores
}

// Entry is a backup or a snapshot that can be restored.
type Entry struct {
	// Source is a file's path, SERVER:SNAPSHOT or s3:SNAPSHOT.
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	Size   int64     `json:"size"`
}

// List returns the cluster's backups in a folder and its snapshots, oldest first. failures has a message for each
// server or bucket that could not be asked.
func (c Cluster) List(ctx context.Context, folder string) (entries []Entry, failures []string) {
	entries, failures = []Entry{}, []string{}
	files, _ := os.ReadDir(folder) // The folder does not exist before the first backup.
	for _, file := range files {
		if entry, isBackup := c.describe(filepath.Join(folder, file.Name())); isBackup {
			entries = append(entries, entry)
		}
	}
	stores := c.stores()
	for _, name := range slices.Sorted(maps.Keys(stores)) {
		snapshots, err := stores[name].Snapshots(ctx)
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s cannot be asked: %v", name, err))
		}
		for _, snapshot := range snapshots {
			entries = append(entries, Entry{
				name + ":" + snapshot.Name, snapshot.Time.UTC().Truncate(time.Second), snapshot.Size,
			})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries, failures
}

// describe says whether a file is a backup of this cluster. One that the stack's key does not open, as after the loss
// of the state, is told by its name.
func (c Cluster) describe(path string) (entry Entry, isBackup bool) {
	file, err := os.Open(path)
	if err != nil {
		return entry, false
	}
	defer file.Close()
	info, statErr := file.Stat()
	archive, err := openZip(file, c.ownIdentity())
	switch {
	case statErr != nil:
	case errors.Is(err, errNoKey):
		return Entry{path, info.ModTime().UTC().Truncate(time.Second), info.Size()}, isNamedFor(info.Name(), c.Name())
	case err == nil:
		if manifest, _ := readManifest(archive); manifest != nil {
			return Entry{path, manifest.Time, info.Size()}, manifest.Cluster == c.Name()
		}
	}
	return entry, false
}

// usualName matches the name that `proxk3s backup` gives a file, which begins with the cluster's.
var usualName = regexp.MustCompile(`^(.*)-\d{8}-\d{6}\.zip`)

func isNamedFor(file, cluster string) bool {
	if parts := usualName.FindStringSubmatch(file); parts != nil {
		return parts[1] == cluster
	}
	return strings.HasPrefix(file, cluster)
}

// fetch returns the path of a source's file. A snapshot on a server or in S3 is first downloaded to tempDir.
func (c Cluster) fetch(ctx context.Context, source, tempDir string) (string, error) {
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		return filepath.Abs(source)
	}
	where, name, _ := strings.Cut(source, ":")
	store := c.stores()[where]
	if store == nil || name == "" {
		return "", errors.New("there is no such file, server or bucket; name a source as `proxk3s backup list` does")
	}
	path := filepath.Join(tempDir, "fetched")
	if err := createFile(path, func(to io.Writer) error { return store.FetchSnapshot(ctx, name, to) }); err != nil {
		return "", fmt.Errorf("%w; see `proxk3s backup list`", err)
	}
	return path, nil
}

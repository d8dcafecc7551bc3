package k3s

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// bootstrapPaths are the files below server/ that all servers of a cluster share, by K3s's name for each.
var bootstrapPaths = map[string]string{
	"ServerCA": "tls/server-ca.crt", "ServerCAKey": "tls/server-ca.key",
	"ClientCA": "tls/client-ca.crt", "ClientCAKey": "tls/client-ca.key",
	"RequestHeaderCA": "tls/request-header-ca.crt", "RequestHeaderCAKey": "tls/request-header-ca.key",
	"ETCDServerCA": "tls/etcd/server-ca.crt", "ETCDServerCAKey": "tls/etcd/server-ca.key",
	"ETCDPeerCA": "tls/etcd/peer-ca.crt", "ETCDPeerCAKey": "tls/etcd/peer-ca.key",
	"ServiceKey": "tls/service.key", "PasswdFile": "cred/passwd", "IPSECKey": "cred/ipsec.psk",
}

// bootstrapData holds the shared files as they were when the cluster was bootstrapped.
type bootstrapData map[string]bootstrapFile

type bootstrapFile struct {
	Timestamp time.Time
	Content   []byte
}

func readBootstrapFile(path string) (bootstrapFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return bootstrapFile{}, err
	}
	content, err := os.ReadFile(path)
	return bootstrapFile{info.ModTime(), content}, err
}

func readBootstrapFiles(dir string) (_ bootstrapData, err error) {
	data := bootstrapData{}
	for name, path := range bootstrapPaths {
		data[name], err = readBootstrapFile(filepath.Join(dir, path))
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (b bootstrapData) write(dir string) error {
	for name, file := range b {
		path := filepath.Join(dir, bootstrapPaths[name])
		err := errors.Join(writeFile(path, file.Content), os.Chtimes(path, file.Timestamp, file.Timestamp))
		if err != nil {
			return err
		}
	}
	return nil
}

// reconcile updates the files in dir from the cluster's copy. It fails if a file on disk differs and is newer.
func (b bootstrapData) reconcile(dir string) error {
	const clockSkew = 3 // seconds
	var newer []string
	stale := false
	for name, file := range b {
		path := filepath.Join(dir, bootstrapPaths[name])
		local, err := readBootstrapFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !bytes.Equal(local.Content, file.Content) {
			stale = true
			if local.Timestamp.Unix()-file.Timestamp.Unix() >= clockSkew {
				newer = append(newer, path)
			}
		}
	}
	if len(newer) > 0 {
		slices.Sort(newer)
		//nolint:revive,staticcheck // K3s's text
		return fmt.Errorf("%s newer than datastore and could cause a cluster outage. "+
			"Remove the file(s) from disk and restart to be recreated from datastore.", strings.Join(newer, ", "))
	}
	if !stale {
		return nil
	}
	logf("warning", "Updating bootstrap data on disk from datastore")
	return b.write(dir)
}

// adopt is like reconcile, for a joining server. That server's files count only if it has all the directories.
func (b bootstrapData) adopt(dir string) error {
	for _, name := range []string{"cred", "tls/etcd"} {
		if entries, _ := os.ReadDir(filepath.Join(dir, name)); len(entries) == 0 {
			return b.write(dir)
		}
	}
	return b.reconcile(dir)
}

// writePasswords rewrites the file if a password differs. The datastore's copy is not updated, so after a change of the
// agent token, this start succeeds and the next one fails.
func writePasswords(path string, passwords map[string]string) error {
	old, _ := os.ReadFile(path) // missing at the first start
	records, err := csv.NewReader(bytes.NewReader(old)).ReadAll()
	if err != nil {
		return err
	}
	known := map[string]string{}
	for _, record := range records {
		if len(record) < 2 {
			return fmt.Errorf("password file '%s' must have at least 2 columns (password, name), found %d", path,
				len(record))
		}
		known[record[1]] = record[0]
	}
	if maps.Equal(known, passwords) {
		return nil
	}
	records = nil
	for user, role := range map[string]string{"server": "k3s:server", "node": "k3s:agent"} { // in any order, as in K3s
		records = append(records, []string{passwords[user], user, user, role})
	}
	var file bytes.Buffer
	if err := csv.NewWriter(&file).WriteAll(records); err != nil {
		return err
	}
	return writeFile(path, file.Bytes())
}

package k3s

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
)

// release is the Secret in which helm keeps one revision. The zero value stands for none.
type release struct {
	Metadata metadata
	Data     struct{ Release []byte }
}

func (r release) status() string { return r.Metadata.Labels["status"] }

func (r release) revision() int {
	n, _ := strconv.Atoi(r.Metadata.Labels["version"])
	return n
}

// latestRelease looks in all namespaces if it is given none.
func latestRelease(ctx context.Context, api client, namespace, name string) (latest release, err error) {
	path := "/api/v1"
	if namespace != "" {
		path += "/namespaces/" + namespace
	}
	var all struct{ Items []release }
	err = api.get(ctx, path+"/secrets?labelSelector=owner=helm,name="+name, &all)
	for _, r := range all.Items {
		if r.revision() > latest.revision() {
			latest = r
		}
	}
	return latest, err
}

// markFailed marks an interrupted release as failed, so that helm can work on it again.
func (r release) markFailed(ctx context.Context, api client) error {
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(r.Data.Release)))
	if err != nil {
		return err
	}
	var record object
	if err := json.NewDecoder(packed).Decode(&record); err != nil {
		return err
	}
	info, ok := record["info"].(object)
	if !ok {
		return errors.New("the release has no status")
	}
	info["status"] = "failed"
	// Helm also reads a record that is not compressed.
	return api.merge(ctx, "/api/v1/namespaces/"+r.Metadata.Namespace+"/secrets/"+r.Metadata.Name, object{
		"metadata": object{"labels": object{"status": "failed"}},
		"data":     object{"release": base64.StdEncoding.AppendEncode(nil, toJSON(record))},
	})
}

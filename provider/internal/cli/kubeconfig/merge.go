package kubeconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// MergeOptions are the options of Merge.
type MergeOptions struct {
	// Name is the name of the context, its cluster and its user. The default is the kubeconfig's current context.
	Name string
	// Use makes it the current context even if there is one.
	Use bool
	// Force replaces another cluster's entries of the same name.
	Force bool
}

// Merged says what a Merge did.
type Merged struct {
	File    string `json:"file"`
	Context string `json:"context"`
	Current bool   `json:"current"`
}

// Merge adds a kubeconfig's current context to the user's files, which it finds as kubectl does.
func Merge(kubeconfig string, options MergeOptions) (Merged, error) {
	ours, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil || clientcmd.ConfirmUsable(*ours, "") != nil {
		return Merged{}, errUnreadable
	}
	files := clientcmd.NewDefaultPathOptions()
	all, err := files.GetStartingConfig()
	if err != nil {
		return Merged{}, fmt.Errorf("%w; fix that file, or set KUBECONFIG to another", err)
	}
	from := ours.Contexts[ours.CurrentContext]
	name := cmp.Or(options.Name, ours.CurrentContext)
	cluster, user := ours.Clusters[from.Cluster], ours.AuthInfos[from.AuthInfo]
	if !options.Force && belongsToAnother(all, name, cluster) {
		return Merged{}, fmt.Errorf("your kubeconfig uses the name %q for another cluster; "+
			"choose a name with --context, or replace it with --force", name)
	}

	// Each entry stays in the file that has it, and a context keeps its namespace.
	if old := all.Clusters[name]; old != nil {
		cluster.LocationOfOrigin, cluster.ProxyURL = old.LocationOfOrigin, old.ProxyURL
	}
	newUser := &api.AuthInfo{LocationOfOrigin: files.GetDefaultFilename()}
	user.LocationOfOrigin = cmp.Or(all.AuthInfos[name], newUser).LocationOfOrigin
	context := cmp.Or(all.Contexts[name], api.NewContext())
	context.Cluster, context.AuthInfo = name, name
	all.Clusters[name], all.AuthInfos[name], all.Contexts[name] = cluster, user, context
	if options.Use || all.Contexts[all.CurrentContext] == nil {
		all.CurrentContext = name
	}

	// client-go makes a new file private, but leaves an old one as it is.
	if err := os.Chmod(user.LocationOfOrigin, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Merged{}, err
	}
	return Merged{user.LocationOfOrigin, name, all.CurrentContext == name}, clientcmd.ModifyConfig(files, *all, false)
}

// belongsToAnother reports whether the user's kubeconfig uses the name for another cluster. An entry with the same CA
// or the same address counts as an older entry of our cluster.
func belongsToAnother(all *api.Config, name string, ours *api.Cluster) bool {
	if context := all.Contexts[name]; context != nil && (context.Cluster != name || context.AuthInfo != name) {
		return true
	}
	for _, context := range all.Contexts {
		if context.AuthInfo == name && context.Cluster != name {
			return true
		}
	}
	old := all.Clusters[name]
	return old != nil && old.Server != ours.Server &&
		!bytes.Equal(old.CertificateAuthorityData, ours.CertificateAuthorityData)
}

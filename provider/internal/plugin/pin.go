package plugin

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// DownloadURL is where Pulumi finds the plugin's releases.
const DownloadURL = "github://api.github.com/proxk3s/pulumi-proxk3s"

type fromSourceKey struct{}

// FromSource marks a context as belonging to a plugin that Pulumi compiled from source, such as one installed from git.
func FromSource(ctx context.Context) context.Context {
	return context.WithValue(ctx, fromSourceKey{}, true)
}

// Pin makes a provider use one release of the plugin. A plugin that was compiled from source does not know the URL and
// the tag that Pulumi installed it under. So it pins nothing, and the engine uses the program's own plugin.
func Pin(ctx context.Context, version string) pulumi.ResourceOption {
	if ctx.Value(fromSourceKey{}) != nil {
		return pulumi.Composite()
	}
	return pulumi.Composite(pulumi.Version(version), pulumi.PluginDownloadURL(DownloadURL))
}

package plugin

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// DownloadURL is where Pulumi finds the plugin's releases.
const DownloadURL = "github://api.github.com/proxk3s/pulumi-proxk3s"

type fromSourceKey struct{}

// FromSource marks the work of a plugin that Pulumi compiled, as it does one installed from git.
func FromSource(ctx context.Context) context.Context {
	return context.WithValue(ctx, fromSourceKey{}, true)
}

// Pin makes a provider use one release of the plugin. A plugin from source is filed under a URL and a tag
// that it does not know. It names none, and the engine then takes the plugin that the program uses.
func Pin(ctx context.Context, version string) pulumi.ResourceOption {
	if ctx.Value(fromSourceKey{}) != nil {
		return pulumi.Composite()
	}
	return pulumi.Composite(pulumi.Version(version), pulumi.PluginDownloadURL(DownloadURL))
}

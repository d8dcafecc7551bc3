package spec

// Addon is a Helm chart, a manifest, or a chart and then a manifest.
type Addon struct {
	// A chart: its name in repo, an oci:// or https:// URL, or the path of a .tgz file or of a folder, like ./chart.
	Chart string `json:"chart,omitempty"`
	// The URL of the chart's repository.
	Repo string `json:"repo,omitempty"`
	// The chart's version, which a chart from a repository or a registry needs.
	Version string `json:"version,omitempty"`
	// The namespace of the chart, and of objects that name none. It is created if needed, and never
	// removed. Default: default.
	Namespace string `json:"namespace,omitempty"`
	// Paths of files with values, as `helm -f` takes them. Later files win.
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// The chart's values, which win over those in files.
	Values map[string]any `json:"values,omitempty"`
	// Kubernetes objects, as YAML.
	Manifest string `json:"manifest,omitempty"`
	// Paths of files with more objects.
	ManifestFiles []string `json:"manifestFiles,omitempty"`
	// Secrets by name. Each replaces ${name} in the text of values and objects.
	Secrets map[string]Secret `json:"secrets,omitempty"`
	// Names of secrets to generate. They are in the addonPasswords output.
	Generate []string `json:"generate,omitempty"`
	// Add-ons whose Deployments must be available first.
	After []string `json:"after,omitempty"`
	// Install it before any node is Ready, as a CNI needs.
	Bootstrap bool `json:"bootstrap,omitempty"`
	// Where people reach it, for the addonUrls output.
	URL string `json:"url,omitempty"`
	// How long it may take to apply. Default: 10m.
	Timeout Duration `json:"timeout,omitempty"`
}

// LoadBalancer gives addresses to Services of type LoadBalancer, through MetalLB instead of servicelb.
type LoadBalancer struct {
	// Free addresses on the nodes' networks, as ranges like 192.168.1.200-192.168.1.220 or as CIDRs.
	Addresses []string `json:"addresses,omitempty"`
}

// Cloud lets the cluster itself use Proxmox.
type Cloud struct {
	// Run the Proxmox cloud controller, in place of K3s's own.
	Controller bool `json:"controller,omitempty"`
	// Run the Proxmox CSI driver, which makes persistent volumes as disks.
	CSI bool `json:"csi,omitempty"`
	// A separate API token for the controller and the driver, as user@realm!name=secret. It is kept in the cluster.
	APIToken Secret `json:"apiToken,omitempty"`
	// The API's address as pods reach it. Default: the first of proxmox.endpoints.
	Endpoint string `json:"endpoint,omitempty"`
	// The driver's storage classes: a Proxmox storage by name. Default: one named proxmox, on proxmox.datastore.
	StorageClasses map[string]string `json:"storageClasses,omitempty"`
}

// Registry says how nodes pull from one image registry.
type Registry struct {
	// URLs to try first. A mirror that needs a login or a CA gets an entry of its own.
	Mirrors []string `json:"mirrors,omitempty"`
	// Replacements in an image's name when a mirror is asked, by regular expression.
	Rewrite map[string]string `json:"rewrite,omitempty"`
	// The user to log in as.
	Username string `json:"username,omitempty"`
	// That user's password or token.
	Password Secret `json:"password,omitempty"`
	// The PEM certificate of a private CA to trust.
	CACert string `json:"caCert,omitempty"`
	// Accept any TLS certificate. Prefer caCert.
	Insecure bool `json:"insecure,omitempty"`
}

// Snapshots are the etcd snapshots that each server takes on a schedule.
type Snapshots struct {
	// When to take them, as a cron expression. Default: every 12 hours.
	Schedule string `json:"schedule,omitempty"`
	// How many to keep. Default: 5.
	Retention int `json:"retention,omitempty"`
	// A bucket that gets every snapshot too.
	S3 *S3 `json:"s3,omitempty"`
}

// S3 is a bucket in Amazon S3 or a compatible service.
type S3 struct {
	// The service's URL. Default: https://s3.amazonaws.com.
	Endpoint string `json:"endpoint,omitempty"`
	// A bucket that exists.
	Bucket string `json:"bucket"`
	// The folder in it. Default: the cluster's name.
	Folder string `json:"folder,omitempty"`
	// The bucket's region. Default: us-east-1.
	Region string `json:"region,omitempty"`
	// The access key.
	AccessKey Secret `json:"accessKey"`
	// The secret key.
	SecretKey Secret `json:"secretKey"`
	// The PEM certificate of a private CA to trust.
	CACert string `json:"caCert,omitempty"`
}

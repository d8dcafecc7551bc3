// Package proxmoxve stands in for pulumi-proxmoxve 6.18.1: a VirtualMachine that is made by cloning.
//
// It sends the real plugin's requests in the same order, but polls sooner, so as to keep the lab quick.
package proxmoxve

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil/rpcerror"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// Serve answers the engine until it is done with the plugin.
func Serve() error {
	return bridge.Serve("proxmoxve", &provider{Provider: bridge.Provider{Version: "6.18.1"}})
}

type provider struct {
	bridge.Provider
	api *api
}

// reported are the outputs that come from the guest agent.
var reported = []string{"ipv4Addresses", "ipv6Addresses", "networkInterfaceNames"}

func (p *provider) Configure(ctx context.Context, req *rpc.ConfigureRequest) (_ *rpc.ConfigureResponse, err error) {
	p.api, err = connect(req.Args.AsMap())
	if err != nil {
		return nil, err
	}
	return p.Provider.Configure(ctx, req)
}

func (*provider) Check(_ context.Context, req *rpc.CheckRequest) (*rpc.CheckResponse, error) {
	if token := resource.URN(req.Urn).Type(); token != "proxmoxve:VM/virtualMachine:VirtualMachine" {
		return nil, bridge.NotModelled(string(token))
	}
	inputs := req.News.AsMap()
	if inputs["clone"] == nil || inputs["vmId"] == nil {
		return nil, bridge.NotModelled("a VM without clone or vmId")
	}
	if inputs["networkDevices"] == nil {
		return nil, errors.New("[network_device[0]] Null value found in list")
	}
	return &rpc.CheckResponse{Failures: schema.Check(inputs), Inputs: marshal(schema.WithDefaults(inputs))}, nil
}

func (*provider) Diff(_ context.Context, req *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	state, inputs := req.Olds.AsMap(), req.News.AsMap()
	diff := &rpc.DiffResponse{
		Changes: rpc.DiffResponse_DIFF_NONE, HasDetailedDiff: true, DetailedDiff: map[string]*rpc.PropertyDiff{},
	}
	for path, replace := range differences(state, inputs, req.IgnoreChanges) {
		diff.Changes = rpc.DiffResponse_DIFF_SOME
		diff.DetailedDiff[path] = &rpc.PropertyDiff{Kind: rpc.PropertyDiff_UPDATE}
		if replace {
			diff.DetailedDiff[path].Kind = rpc.PropertyDiff_UPDATE_REPLACE
			diff.Replaces = append(diff.Replaces, topOf(path))
			diff.DeleteBeforeReplace = inputs["name"] != ""
		}
	}
	// A change of network or power, even an ignored one, is expected to change what the agent reports.
	all := topsOf(differences(state, inputs, nil))
	for _, output := range reported {
		if (all["networkDevices"] || all["started"]) && !slices.Contains(req.IgnoreChanges, output) {
			diff.Changes = rpc.DiffResponse_DIFF_SOME
		}
	}
	return diff, nil
}

// differences ignores changes that come only from how Proxmox VE stores a value.
func differences(state, inputs bridge.Object, ignored []string) map[string]bool {
	ignored = slices.Clone(ignored)
	if inputs["tags"] != bridge.Unknown && tagsOf(state) == tagsOf(inputs) {
		ignored = append(ignored, "tags")
	}
	if state["description"] == strings.TrimSpace(bridge.Text(inputs, "description")) {
		ignored = append(ignored, "description")
	}
	if strings.HasPrefix(bridge.Text(bridge.Child(state, "initialization", "userAccount"), "password"), "***") {
		ignored = append(ignored, "initialization.userAccount.password")
	}
	return schema.Diff(state, inputs, ignored)
}

func topOf(path string) string { return path[:strings.IndexAny(path+".", ".[")] }

func topsOf(paths map[string]bool) map[string]bool {
	tops := map[string]bool{}
	for path := range paths {
		tops[topOf(path)] = true
	}
	return tops
}

func (p *provider) Create(ctx context.Context, req *rpc.CreateRequest) (*rpc.CreateResponse, error) {
	v := p.vm(req.Properties)
	if req.Preview {
		return &rpc.CreateResponse{Properties: marshal(withUnknowns(v.state))}, nil
	}
	// Nothing cancels a clone, not even the end of the engine.
	ctx, cancel := v.within(context.WithoutCancel(ctx), "timeoutClone")
	defer cancel()
	if err := v.clone(ctx); err != nil {
		return nil, err
	}
	id := strconv.Itoa(v.id)
	if err := v.setUp(ctx); err != nil {
		// State then claims that every input was applied, so the next update does not finish the job.
		return nil, rpcerror.WithDetails(rpcerror.New(codes.Unknown, err.Error()),
			&rpc.ErrorResourceInitFailed{Id: id, Properties: marshal(v.state), Reasons: []string{err.Error()}})
	}
	return &rpc.CreateResponse{Id: id, Properties: marshal(v.state)}, nil
}

func withUnknowns(state bridge.Object) bridge.Object {
	for _, output := range append(slices.Clone(reported), "macAddresses") {
		state[output] = bridge.Unknown
	}
	for list, computed := range map[string]string{"networkDevices": "macAddress", "disks": "fileFormat"} {
		for _, device := range bridge.List[bridge.Object](state, list) {
			if device[computed] == nil {
				device[computed] = bridge.Unknown
			}
		}
	}
	return state
}

func (p *provider) Read(ctx context.Context, req *rpc.ReadRequest) (*rpc.ReadResponse, error) {
	v := p.vm(req.Properties)
	if v.state["clone"] == nil {
		return nil, bridge.NotModelled("import")
	}
	if err := v.read(ctx); errors.Is(err, errMissing) {
		return &rpc.ReadResponse{}, nil
	} else if err != nil {
		return nil, err
	}
	inputs := bridge.Refreshed(req.Inputs.AsMap(), v.state).(bridge.Object)
	return &rpc.ReadResponse{Id: req.Id, Properties: marshal(v.state), Inputs: marshal(inputs)}, nil
}

func (p *provider) Update(ctx context.Context, req *rpc.UpdateRequest) (*rpc.UpdateResponse, error) {
	v, inputs := p.vm(req.Olds), req.News.AsMap()
	changed := topsOf(differences(v.state, inputs, req.IgnoreChanges))
	for name := range changed {
		v.state[name] = inputs[name]
	}
	if req.Preview {
		return &rpc.UpdateResponse{Properties: marshal(withUnknowns(v.state))}, nil
	}
	if err := v.update(ctx, slices.Collect(maps.Keys(changed))); err != nil {
		return nil, err
	}
	return &rpc.UpdateResponse{Properties: marshal(v.state)}, nil
}

func (p *provider) Delete(ctx context.Context, req *rpc.DeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.vm(req.Properties).delete(ctx)
}

func (p *provider) vm(properties *structpb.Struct) *vm {
	state := properties.AsMap()
	return &vm{api: p.api, node: bridge.Text(state, "nodeName"), id: bridge.Number(state, "vmId"), state: state}
}

// marshal encodes the properties, and marks the only sensitive one, the password, as secret.
func marshal(properties bridge.Object) *structpb.Struct {
	if account := bridge.Child(properties, "initialization", "userAccount"); account != nil {
		password := account["password"]
		defer func() { account["password"] = password }()
		account["password"] = bridge.Secret(password)
	}
	return bridge.Marshal(properties)
}

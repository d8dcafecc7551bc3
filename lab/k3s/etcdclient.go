package k3s

import (
	"context"
	"net"
	"net/http"
	"time"
)

// etcd is the URL of a member's JSON gateway.
type etcd string

const localEtcd etcd = "http://127.0.0.1:2379"

var etcdTransport = &http.Transport{DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext}

// member has no name or client URLs until it has first started.
type member struct {
	ID         string
	Name       string
	PeerURLs   []string
	ClientURLs []string
	IsLearner  bool
}

type etcdStatus struct {
	Header struct {
		MemberID string `json:"member_id"`
	}
	Leader    string
	IsLearner bool
}

func (s etcdStatus) leads() bool { return s.Leader != "" && s.Leader == s.Header.MemberID }

func etcdURL(ip, port string) string { return "http://" + net.JoinHostPort(ip, port) }

func peerURL(ip string) string { return etcdURL(ip, "2380") }

func (e etcd) call(ctx context.Context, path string, in object, out any) error {
	return client{url: string(e), transport: etcdTransport}.post(ctx, "/v3/"+path, in, out)
}

func (e etcd) status(ctx context.Context) (status etcdStatus, err error) {
	err = e.call(ctx, "maintenance/status", object{}, &status)
	return status, err
}

func (e etcd) members(ctx context.Context) ([]member, error) {
	var answer struct{ Members []member }
	err := e.call(ctx, "cluster/member/list", object{}, &answer)
	return answer.Members, err
}

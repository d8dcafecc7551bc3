package command

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Hop is an SSH server and how to log in to it.
type Hop struct {
	Host        *string  `pulumi:"host"`
	Port        *float64 `pulumi:"port,optional"`
	HostKey     *string  `pulumi:"hostKey,optional"`
	User        *string  `pulumi:"user,optional"`
	Password    *string  `pulumi:"password,optional" provider:"secret"`
	PrivateKey  *string  `pulumi:"privateKey,optional" provider:"secret"`
	Passphrase  *string  `pulumi:"privateKeyPassword,optional" provider:"secret"`
	AgentSocket *string  `pulumi:"agentSocketPath,optional"`
	Retries     *int     `pulumi:"dialErrorLimit,optional"`
	Timeout     *int     `pulumi:"perDialTimeout,optional"`
}

// Annotate sets the defaults.
func (h *Hop) Annotate(a infer.Annotator) {
	a.SetDefault(&h.Port, 22)
	a.SetDefault(&h.User, "root")
	a.SetDefault(&h.Retries, 10)
	a.SetDefault(&h.Timeout, 15)
}

type connection struct {
	Hop
	Proxy *Hop `pulumi:"proxy,optional"`
}

func (c *connection) dial(ctx context.Context) (*ssh.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	if c.Proxy == nil {
		return c.connect(ctx, "Dial", config)
	}
	client, err := c.throughProxy(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	return client, nil
}

func (c *connection) throughProxy(ctx context.Context, config *ssh.ClientConfig) (*ssh.Client, error) {
	proxyConfig, err := c.Proxy.config()
	if err != nil {
		return nil, err
	}
	proxy, err := c.Proxy.connect(ctx, "Dial proxy", proxyConfig)
	if err != nil {
		return nil, err
	}
	tunnel, err := retry(ctx, "Dial from proxy", *c.Retries, func() (net.Conn, error) {
		return proxy.Dial("tcp", c.address())
	})
	if err != nil {
		return nil, err
	}
	// Every try uses the same tunnel, and the first failure closes it. So that failure is final,
	// and its reason is lost.
	return retry(ctx, "Dial", *c.Retries, func() (*ssh.Client, error) {
		conn, channels, requests, err := ssh.NewClientConn(tunnel, c.address(), config)
		if err != nil {
			return nil, err
		}
		return ssh.NewClient(conn, channels, requests), nil
	})
}

func (h *Hop) address() string { return net.JoinHostPort(*h.Host, strconv.Itoa(int(*h.Port))) }

func (h *Hop) connect(ctx context.Context, step string, config *ssh.ClientConfig) (*ssh.Client, error) {
	return retry(ctx, step, *h.Retries, func() (*ssh.Client, error) { return ssh.Dial("tcp", h.address(), config) })
}

func (h *Hop) config() (*ssh.ClientConfig, error) {
	config := &ssh.ClientConfig{
		User:            *h.User,
		Timeout:         time.Duration(*h.Timeout) * time.Second,
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	}
	if h.HostKey != nil {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(*h.HostKey))
		if err != nil {
			return nil, fmt.Errorf("failed to parse host key: %w", err)
		}
		config.HostKeyCallback, config.HostKeyAlgorithms = ssh.FixedHostKey(key), []string{key.Type()}
	}
	var err error
	config.Auth, err = h.credentials()
	return config, err
}

func (h *Hop) credentials() (methods []ssh.AuthMethod, err error) {
	if h.PrivateKey != nil {
		key, err := ssh.ParsePrivateKey([]byte(*h.PrivateKey))
		if h.Passphrase != nil {
			key, err = ssh.ParsePrivateKeyWithPassphrase([]byte(*h.PrivateKey), []byte(*h.Passphrase))
		}
		if err != nil {
			return nil, err
		}
		methods = append(methods, ssh.PublicKeys(key))
	}
	if h.Password != nil {
		answer := func(_, _ string, questions []string, _ []bool) ([]string, error) {
			return slices.Repeat([]string{*h.Password}, len(questions)), nil
		}
		methods = append(methods, ssh.Password(*h.Password), ssh.KeyboardInteractive(answer))
	}

	// An SSH agent that is configured but missing is an error, even if the private key would have worked.
	socket := os.Getenv("SSH_AUTH_SOCK")
	if h.AgentSocket != nil {
		socket = *h.AgentSocket
	} else if socket == "" {
		return methods, nil
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	return append(methods, ssh.PublicKeysCallback(agent.NewClient(conn).Signers)), nil
}

// retry tries once and then up to limit times more, or for ever if limit is negative.
func retry[T any](ctx context.Context, step string, limit int, try func() (T, error)) (T, error) {
	of := strconv.Itoa(limit)
	if limit < 0 {
		of = "inf"
	}
	pause := 100 * time.Millisecond
	for retries := 0; ; retries++ {
		result, err := try()
		if err == nil {
			return result, nil
		}
		if retries == limit {
			return result, fmt.Errorf("after %d failed attempts: %w", retries, err)
		}
		p.GetLogger(ctx).InfoStatusf("%s %d/%s failed: retrying", step, retries+1, of)
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(pause):
			pause = min(pause*3/2, 5*time.Second)
		}
	}
}

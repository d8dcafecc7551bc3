package ssh

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// userAgent is the connection to the user's ssh-agent during one login. The agent is never forwarded.
type userAgent struct{ connection net.Conn }

func (a *userAgent) signers() (signers []ssh.Signer, err error) {
	const problem = "the stack has no privateKey or password for it, and %s; give one, or load a key with `ssh-add`"
	a.connection, err = net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil, fmt.Errorf(problem, "SSH_AUTH_SOCK names no running ssh-agent")
	}
	signers, err = agent.NewClient(a.connection).Signers()
	if len(signers) == 0 {
		err = errors.Join(fmt.Errorf(problem, "ssh-agent has no key"), err)
	}
	return signers, err
}

func (a *userAgent) close() {
	if a.connection != nil {
		_ = a.connection.Close()
	}
}

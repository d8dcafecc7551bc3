package pve

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const root = "root@pam"

// access is the cluster's user.cfg, and who is logged in.
type access struct {
	passwords map[string]string // by user; empty for a user who cannot log in
	tokens    map[string]token  // by user@realm!name
	tickets   map[string]ticket
	roles     map[string][]string
	grants    []grant
}

type token struct {
	secret string
	// separate tokens have only what was granted both to them and to their user.
	separate bool
}

type ticket struct{ user, csrf string }

func newAccess(version Version, rootPassword string) *access {
	return &access{
		passwords: map[string]string{root: rootPassword},
		tokens:    map[string]token{},
		tickets:   map[string]ticket{},
		roles:     builtinRoles(version),
	}
}

// authenticate returns the ID of the token or user that sent a request.
func (a *access) authenticate(r *http.Request) (string, error) {
	failed := refuse(http.StatusUnauthorized, "Authentication failed!")
	if value, ok := credential(r, "PVEAPIToken"); ok {
		id, secret, _ := strings.Cut(value, "=")
		if t, ok := a.tokens[id]; !ok || t.secret != secret {
			return "", failed
		}
		return id, nil
	}
	value, ok := credential(r, "PVEAuthCookie")
	if !ok {
		return "", refuse(http.StatusUnauthorized, "No ticket")
	}
	t, ok := a.tickets[value]
	if !ok {
		return "", failed
	}
	if r.Method != http.MethodGet && r.Header.Get("CSRFPreventionToken") != t.csrf {
		return "", refuse(http.StatusUnauthorized, "Permission denied - invalid csrf token")
	}
	return t.user, nil
}

// credential looks in the Authorization header and, for a ticket, among the cookies.
func credential(r *http.Request, name string) (string, bool) {
	value, ok := strings.CutPrefix(r.Header.Get("Authorization"), name+"=")
	if cookie, err := r.Cookie(name); err == nil && name == "PVEAuthCookie" {
		value, ok = cookie.Value, true
	}
	value, err := url.PathUnescape(value)
	return value, ok && err == nil
}

func (c *call) login() (any, error) {
	user, password := c.params["username"], c.params["password"]
	if !strings.Contains(user, "@") {
		user += "@" + c.params["realm"]
	}
	// A ticket is renewed by giving it as the password.
	known := c.access.passwords[user] == password || c.access.tickets[password].user == user
	if password == "" || !known {
		return nil, refuse(http.StatusUnauthorized, "authentication failure")
	}
	now := time.Now().Unix()
	value := fmt.Sprintf("PVE:%s:%08X::%s", user, now, rand.Text())
	t := ticket{user, fmt.Sprintf("%08X:%s", now, rand.Text())}
	c.access.tickets[value] = t
	return object{"username": user, "ticket": value, "CSRFPreventionToken": t.csrf, "cap": object{}}, nil
}

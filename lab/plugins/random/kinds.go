package random

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math/big"
	mathrand "math/rand/v2"

	"golang.org/x/crypto/bcrypt"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// kind is one type of resource.
type kind struct {
	inputs   bridge.Schema
	outputs  []string
	secret   bool // whether the outputs are secret
	generate func(inputs bridge.Object) (id string, outputs bridge.Object, err error)
}

var (
	keepers  = bridge.Field{Kind: bridge.Map}
	size     = bridge.Field{Kind: bridge.Int, Required: true}
	included = bridge.Field{Kind: bridge.Bool, Default: true}
	atLeast  = bridge.Field{Kind: bridge.Int, Default: 0}
)

var kinds = map[string]kind{
	"random:index/randomId:RandomId": {
		inputs:   bridge.Schema{"keepers": keepers, "byteLength": size, "prefix": {Kind: bridge.String}},
		outputs:  []string{"b64Std", "b64Url", "dec", "hex"},
		generate: generateID,
	},
	"random:index/randomPassword:RandomPassword": {
		inputs: bridge.Schema{
			"keepers": keepers, "length": size, "overrideSpecial": {Kind: bridge.String},
			"lower": included, "upper": included, "numeric": included, "special": included,
			"minLower": atLeast, "minUpper": atLeast, "minNumeric": atLeast, "minSpecial": atLeast,
		},
		outputs:  []string{"result", "bcryptHash"},
		secret:   true,
		generate: generatePassword,
	},
}

func (k kind) markSecrets(state bridge.Object) bridge.Object {
	if k.secret {
		for _, name := range k.outputs {
			state[name] = bridge.Secret(state[name])
		}
	}
	return state
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func generateID(inputs bridge.Object) (string, bridge.Object, error) {
	b, prefix := randomBytes(bridge.Number(inputs, "byteLength")), bridge.Text(inputs, "prefix")
	id := base64.RawURLEncoding.EncodeToString(b)
	return id, bridge.Object{
		"b64Url": prefix + id,
		"b64Std": prefix + base64.StdEncoding.EncodeToString(b),
		"hex":    prefix + hex.EncodeToString(b),
		"dec":    prefix + new(big.Int).SetBytes(b).String(),
	}, nil
}

func minLength(inputs bridge.Object) int {
	sum := 0
	for _, name := range []string{"minLower", "minUpper", "minNumeric", "minSpecial"} {
		sum += bridge.Number(inputs, name)
	}
	return max(sum, 1)
}

func generatePassword(inputs bridge.Object) (string, bridge.Object, error) {
	var password, allowed []rune
	add := func(from []rune, n int) {
		for range n {
			password = append(password, from[mathrand.IntN(len(from))])
		}
	}
	for _, class := range []struct{ name, minimum, chars string }{
		{"lower", "minLower", "abcdefghijklmnopqrstuvwxyz"},
		{"upper", "minUpper", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"},
		{"numeric", "minNumeric", "0123456789"},
		{"special", "minSpecial", cmp.Or(bridge.Text(inputs, "overrideSpecial"), "!@#$%&*()-_=+[]{}<>:?")},
	} {
		add([]rune(class.chars), bridge.Number(inputs, class.minimum)) // even from a class that is switched off
		if inputs[class.name] == true {
			allowed = append(allowed, []rune(class.chars)...)
		}
	}
	if len(allowed) == 0 {
		return "", nil, errors.New("the character set specified is empty")
	}
	add(allowed, bridge.Number(inputs, "length")-len(password))
	mathrand.Shuffle(len(password), func(i, j int) { password[i], password[j] = password[j], password[i] })

	const bcryptLimit = 72
	result := string(password)
	hash, err := bcrypt.GenerateFromPassword([]byte(result[:min(len(result), bcryptLimit)]), bcrypt.DefaultCost)
	return "none", bridge.Object{"result": result, "bcryptHash": string(hash), "number": inputs["numeric"]}, err
}

package auth

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/leatmq/leat/internal/base/secretfile"
)

const minTokenLength = 16

// tokenDigest is the lookup key of a token, so that lookup time reveals nothing about the token's bytes.
type tokenDigest [sha256.Size]byte

// readTokens returns the name of each valid token by its digest, and the joined errors of the invalid ones.
func readTokens(tokens []Token) (map[tokenDigest]string, error) {
	names := make(map[tokenDigest]string, len(tokens))
	var errs []error
	for _, token := range tokens {
		digest, err := token.readDigest()
		if err != nil {
			errs = append(errs, fmt.Errorf("token %q: %w", token.Name, err))
			continue
		}
		if otherName, ok := names[digest]; ok && otherName != token.Name {
			errs = append(errs, fmt.Errorf("token %q must not have the same secret as %q", token.Name, otherName))
			continue
		}
		names[digest] = token.Name
	}
	return names, errors.Join(errs...)
}

func (t Token) readDigest() (_ tokenDigest, err error) {
	secret := strings.TrimSpace(t.Secret)
	if t.File != "" {
		if secret, err = secretfile.Read(t.File); err != nil {
			return tokenDigest{}, err
		}
	}
	if strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return tokenDigest{}, errors.New("secret must contain only printable ASCII characters and no spaces")
	}
	if len(secret) < minTokenLength {
		return tokenDigest{}, fmt.Errorf("secret must have at least %d characters, got %d", minTokenLength, len(secret))
	}
	return sha256.Sum256([]byte(secret)), nil
}

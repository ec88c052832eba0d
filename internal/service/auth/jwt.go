package auth

import (
	"crypto/ed25519"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/leatmq/leat/internal/base/apierror"
)

// algorithmEd25519 is RFC 9864's name for EdDSA with the Ed25519 curve. go-jose knows only "EdDSA".
const algorithmEd25519 jose.SignatureAlgorithm = "Ed25519"

// allowedAlgorithms are all asymmetric, so that a public key cannot be used as an HMAC secret.
var allowedAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, algorithmEd25519,
}

var errUnknownSigningKey = apierror.Unauthenticated.Errorf("the JWT is not signed by a key of jwt-issuer")

// keySet has an issuer's public signing keys.
type keySet []jose.JSONWebKey

// parseKeySet parses a JSON Web Key Set and skips the keys that it cannot use, as RFC 7517 requires. A set without
// usable keys is valid: it revokes all previous keys.
func parseKeySet(document []byte, log *slog.Logger) (*keySet, error) {
	var parsed struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(document, &parsed) != nil || parsed.Keys == nil {
		return nil, errors.New(`expected a JSON Web Key Set, {"keys": [...]}`)
	}
	var keys keySet
	for _, encodedKey := range parsed.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encodedKey) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		log.Warn("JWT key set has no public signing key; every JWT is rejected", "skipped_keys", len(parsed.Keys))
	}
	return &keys, nil
}

// verifySignature returns the claims of token, or nil if no key of the set has signed it. keys may be nil.
func (keys *keySet) verifySignature(token *jwt.JSONWebToken) *jwt.Claims {
	if keys == nil {
		return nil
	}
	header := token.Headers[0]
	algorithm := normalizeAlgorithm(header.Algorithm)
	for _, key := range *keys {
		if header.KeyID != "" && key.KeyID != "" && key.KeyID != header.KeyID {
			continue
		}
		if key.Algorithm != "" && normalizeAlgorithm(key.Algorithm) != algorithm {
			continue
		}
		verificationKey := key.Key
		if publicKey, ok := key.Key.(ed25519.PublicKey); ok {
			verificationKey = ed25519Verifier(publicKey)
		}
		if claims := new(jwt.Claims); token.Claims(verificationKey, claims) == nil {
			return claims
		}
	}
	return nil
}

func normalizeAlgorithm(name string) jose.SignatureAlgorithm {
	if name == string(algorithmEd25519) {
		return jose.EdDSA
	}
	return jose.SignatureAlgorithm(name)
}

// ed25519Verifier is a jose.OpaqueVerifier that accepts both names of the algorithm.
type ed25519Verifier ed25519.PublicKey

func (v ed25519Verifier) VerifyPayload(payload, signature []byte, algorithm jose.SignatureAlgorithm) error {
	if normalizeAlgorithm(string(algorithm)) != jose.EdDSA {
		return jose.ErrUnsupportedAlgorithm
	}
	if !ed25519.Verify(ed25519.PublicKey(v), payload, signature) {
		return jose.ErrCryptoFailure
	}
	return nil
}

func (a *Authenticator) verifyJWT(encodedToken string) (*Principal, error) {
	token, err := jwt.ParseSigned(encodedToken, allowedAlgorithms)
	if err != nil {
		return nil, errUnknownToken
	}
	claims := a.jwtKeys.Load().verifySignature(token)
	if claims == nil {
		return nil, errUnknownSigningKey
	}
	if err := a.validateClaims(claims); err != nil {
		return nil, err
	}
	return a.config.newPrincipal(jwtPrefix+claims.Subject, claims.Expiry.Time()), nil
}

func (a *Authenticator) validateClaims(claims *jwt.Claims) error {
	newError := apierror.Unauthenticated.Errorf
	now := time.Now()
	switch {
	case claims.Issuer != a.config.JWTIssuer:
		return newError("the JWT's iss must equal jwt-issuer, got %.200q", claims.Issuer)
	case !claims.Audience.Contains(a.config.JWTAudience):
		return newError("the JWT's aud must contain %q", a.config.JWTAudience)
	case claims.Subject == "":
		return newError("the JWT must have a sub claim")
	case claims.Expiry == nil:
		return newError("the JWT must have an exp claim")
	case !now.Before(claims.Expiry.Time()):
		return newError("the JWT expired at %s", claims.Expiry.Time().UTC().Format(time.RFC3339))
	case claims.NotBefore != nil && now.Add(jwt.DefaultLeeway).Before(claims.NotBefore.Time()):
		return newError("the JWT is not valid before %s", claims.NotBefore.Time().UTC().Format(time.RFC3339))
	}
	return nil
}

package server

import (
	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/quota"
)

// Security configures TLS, authentication, authorization and per-caller limits; see docs/security.md. The zero value
// has neither TLS nor authentication.
type Security struct {
	// TLSCert and TLSKey are the paths of PEM files. They enable TLS on every TCP address.
	TLSCert, TLSKey string
	// TLSClientCA is the path of a PEM file with the CAs whose client certificates authenticate callers.
	TLSClientCA string

	// JWTIssuer and JWTAudience are the required iss and aud claims of a JWT.
	JWTIssuer, JWTAudience string
	// JWTKeys is the path or URL of the issuer's JSON Web Key Set. If it is empty, OpenID discovery finds the URL.
	JWTKeys string

	// Tokens are the static bearer tokens.
	Tokens []Token
	// Rules grant permissions. With authentication enabled, whatever no rule grants is denied.
	Rules []Rule
	// Limits apply to each caller whose rules do not set them.
	Limits Limits
}

// Token is a static bearer token. Set exactly one of Secret and File.
type Token struct {
	// Name identifies the caller in rules, as "token:" followed by Name.
	Name string
	// Secret is the token.
	Secret string
	// File is the path of a file that contains the token. It is reloaded when it changes.
	File string
}

// Rule grants permissions to callers. Every list has patterns, in which * matches any sequence of characters. A
// caller has the permissions of all rules that match it.
type Rule struct {
	// Callers match the names token:NAME, jwt:SUBJECT and cert:NAME.
	Callers []string
	// Each permission lists topic and channel names. Admin implies the other three, and each implies Inspect, which
	// allows reading settings and statistics.
	Inspect, Publish, Subscribe, Admin []string
	// Limits override Security.Limits where they are not zero.
	Limits Limits
}

// Limits restrict one caller on one broker. Zero means unset.
type Limits struct {
	// PublishRate is in messages per second.
	PublishRate int
	// MaxStreams limits open Subscribe streams and waiting Pull calls together.
	MaxStreams int
}

// Enabled reports whether callers must present a credential.
func (s *Security) Enabled() bool { return new(s.toAuthConfig()).IsEnabled() }

func (s *Security) toAuthConfig() auth.Config {
	config := auth.Config{
		TLSCert:     s.TLSCert,
		TLSKey:      s.TLSKey,
		TLSClientCA: s.TLSClientCA,
		JWTIssuer:   s.JWTIssuer,
		JWTAudience: s.JWTAudience,
		JWTKeys:     s.JWTKeys,
		Limits:      quota.Limits(s.Limits),
	}
	for _, token := range s.Tokens {
		config.Tokens = append(config.Tokens, auth.Token(token))
	}
	for _, rule := range s.Rules {
		config.Rules = append(config.Rules, auth.Rule{
			Callers: rule.Callers,
			Patterns: [...][]string{
				auth.Inspect:   rule.Inspect,
				auth.Publish:   rule.Publish,
				auth.Subscribe: rule.Subscribe,
				auth.Admin:     rule.Admin,
			},
			Limits: quota.Limits(rule.Limits),
		})
	}
	return config
}

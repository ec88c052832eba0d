// Package auth authenticates callers and holds their permissions: TLS certificates, static tokens, JWTs and the
// rules on topic and channel names. It may import only quota and base.
package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/service/quota"
)

// A principal's name starts with the type of its credential, so that a JWT subject cannot impersonate a static
// token of the same name.
const (
	tokenPrefix       = "token:"
	jwtPrefix         = "jwt:"
	certificatePrefix = "cert:"
)

// Config is the internal form of server.Security, which documents the fields.
type Config struct {
	TLSCert     string
	TLSKey      string
	TLSClientCA string
	JWTIssuer   string
	JWTAudience string
	JWTKeys     string
	Tokens      []Token
	Rules       []Rule
	Limits      quota.Limits
}

// Token is the internal form of server.Token.
type Token struct {
	Name   string
	Secret string
	File   string
}

// Rule is the internal form of server.Rule.
type Rule struct {
	Callers []string
	// Patterns has the topic and channel name patterns of each Permission.
	Patterns [permissionCount][]string
	Limits   quota.Limits
}

// IsEnabled reports whether callers must present a credential.
func (c *Config) IsEnabled() bool {
	return len(c.Tokens) > 0 || c.JWTIssuer != "" || c.TLSClientCA != ""
}

func (c *Config) validate() error {
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return fmt.Errorf("tls-cert and tls-key must be set together, got %q and %q", c.TLSCert, c.TLSKey)
	case c.TLSClientCA != "" && c.TLSCert == "":
		return errors.New("tls-client-ca requires tls-cert and tls-key")
	case c.JWTIssuer == "" && (c.JWTAudience != "" || c.JWTKeys != ""):
		return errors.New("jwt-audience and jwt-keys require jwt-issuer")
	case c.JWTIssuer != "" && c.JWTAudience == "":
		return errors.New("jwt-issuer requires jwt-audience, so that tokens for other services are rejected")
	case c.IsEnabled() && len(c.Rules) == 0:
		return errors.New("rules must not be empty when authentication is enabled: add rules to the config file")
	case !c.IsEnabled() && len(c.Rules) > 0:
		return errors.New("rules require authentication: set tokens, jwt-issuer or tls-client-ca")
	}
	for i, token := range c.Tokens {
		if err := ident.CheckName("name", token.Name); err != nil {
			return fmt.Errorf("tokens, item %d: %w", i+1, err)
		}
		if (token.Secret == "") == (token.File == "") {
			return fmt.Errorf("token %q: exactly one of secret and file must be set", token.Name)
		}
	}
	for i, rule := range c.Rules {
		if err := c.validateRule(rule); err != nil {
			return fmt.Errorf("rules, item %d: %w", i+1, err)
		}
	}
	return validateLimits(c.Limits)
}

func (c *Config) validateRule(rule Rule) error {
	if len(rule.Callers) == 0 {
		return errors.New("callers must not be empty")
	}
	for _, pattern := range rule.Callers {
		if !c.canMatchPrincipal(pattern) {
			return fmt.Errorf("callers: %q matches no configured credential: use token:NAME with a name in tokens, "+
				"jwt:SUBJECT with jwt-issuer, cert:NAME with tls-client-ca, or *", pattern)
		}
	}
	for permission, patterns := range rule.Patterns {
		for _, pattern := range patterns {
			if _, err := ident.ParsePattern(Permission(permission).String(), pattern); err != nil {
				return err
			}
		}
	}
	return validateLimits(rule.Limits)
}

// canMatchPrincipal reports whether a configured credential type can produce a name that matches pattern.
func (c *Config) canMatchPrincipal(pattern string) bool {
	switch {
	case strings.HasPrefix(pattern, jwtPrefix):
		return c.JWTIssuer != ""
	case strings.HasPrefix(pattern, certificatePrefix):
		return c.TLSClientCA != ""
	case strings.HasPrefix(pattern, tokenPrefix):
		return slices.ContainsFunc(c.Tokens, func(token Token) bool {
			return ident.Pattern(pattern).Match(tokenPrefix + token.Name)
		})
	default:
		return pattern == "*"
	}
}

func validateLimits(limits quota.Limits) error {
	switch {
	case limits.PublishRate < 0:
		return fmt.Errorf("publish-rate must be at least 0, got %d", limits.PublishRate)
	case limits.MaxStreams < 0:
		return fmt.Errorf("max-streams must be at least 0, got %d", limits.MaxStreams)
	}
	return nil
}

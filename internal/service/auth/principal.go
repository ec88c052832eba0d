package auth

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/service/quota"
)

// Permission is a class of operations on a topic or channel.
type Permission int

// Admin implies every other permission, and every permission implies Inspect.
const (
	Inspect Permission = iota
	Publish
	Subscribe
	Admin
	permissionCount
)

// String returns the permission's key in a rule.
func (p Permission) String() string {
	return [permissionCount]string{"inspect", "publish", "subscribe", "admin"}[p]
}

// Principal is an authenticated caller with its permissions and limits. It is immutable.
type Principal struct {
	name string
	// expiryTime is zero if the credential does not expire.
	expiryTime time.Time
	patterns   [permissionCount][]string
	limits     quota.Limits
}

// newPrincipal combines the rules whose Callers match name.
func (c *Config) newPrincipal(name string, expiryTime time.Time) *Principal {
	var (
		patterns [permissionCount][]string
		limits   quota.Limits
	)
	for _, rule := range c.Rules {
		if !matchAny(rule.Callers, name) {
			continue
		}
		for permission := range permissionCount {
			patterns[permission] = append(patterns[permission], rule.Patterns[permission]...)
		}
		limits.PublishRate = max(limits.PublishRate, rule.Limits.PublishRate)
		limits.MaxStreams = max(limits.MaxStreams, rule.Limits.MaxStreams)
	}
	limits.PublishRate = cmp.Or(limits.PublishRate, c.Limits.PublishRate)
	limits.MaxStreams = cmp.Or(limits.MaxStreams, c.Limits.MaxStreams)

	patterns[Publish] = append(patterns[Publish], patterns[Admin]...)
	patterns[Subscribe] = append(patterns[Subscribe], patterns[Admin]...)
	patterns[Inspect] = slices.Concat(patterns[Inspect], patterns[Publish], patterns[Subscribe])
	return &Principal{name: name, expiryTime: expiryTime, patterns: patterns, limits: limits}
}

// NewUnrestrictedPrincipal returns an unnamed principal with every permission on every name.
func NewUnrestrictedPrincipal(limits quota.Limits) *Principal {
	return &Principal{patterns: [permissionCount][]string{{"*"}, {"*"}, {"*"}, {"*"}}, limits: limits}
}

// Name returns the name that rules match. It is empty for an unrestricted principal.
func (p *Principal) Name() string { return p.name }

// Limits returns the principal's limits.
func (p *Principal) Limits() quota.Limits { return p.limits }

// HasPermission reports whether one granted pattern covers name, which may itself be a pattern.
func (p *Principal) HasPermission(permission Permission, name string) bool {
	return matchAny(p.patterns[permission], name)
}

// RequirePermission returns a PERMISSION_DENIED error unless HasPermission is true.
func (p *Principal) RequirePermission(permission Permission, name string) error {
	if p.HasPermission(permission, name) {
		return nil
	}
	return apierror.PermissionDenied.Errorf("no rule grants caller %q the %s permission on %.200q",
		p.name, permission, name)
}

// RequireAnyPermission returns a PERMISSION_DENIED error if the principal has no permission on any name.
func (p *Principal) RequireAnyPermission() error {
	if len(p.patterns[Inspect]) > 0 {
		return nil
	}
	return apierror.PermissionDenied.Errorf("no rule grants caller %q any permission", p.name)
}

// GetInspectablePrefixes narrows a listing of the names that start with prefix. Every such name that the principal
// may inspect starts with exactly one of the results, which are sorted and all start with prefix.
func (p *Principal) GetInspectablePrefixes(prefix string) []string {
	var candidates []string
	for _, pattern := range p.patterns[Inspect] {
		literalPrefix, _, _ := strings.Cut(pattern, "*")
		if strings.HasPrefix(literalPrefix, prefix) {
			candidates = append(candidates, literalPrefix)
		} else if strings.HasPrefix(prefix, literalPrefix) {
			candidates = append(candidates, prefix)
		}
	}
	slices.Sort(candidates)
	var prefixes []string
	for _, candidate := range candidates {
		if len(prefixes) == 0 || !strings.HasPrefix(candidate, prefixes[len(prefixes)-1]) {
			prefixes = append(prefixes, candidate)
		}
	}
	return prefixes
}

func matchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return ident.Pattern(pattern).Match(name) })
}

package ident

import "strings"

// Pattern is a name in which each * matches zero or more characters.
type Pattern string

// ParsePattern validates text as a name that may also contain *. field is the request field that the error names.
func ParsePattern(field, text string) (Pattern, error) {
	return Pattern(text), CheckName(field, strings.ReplaceAll(text, "*", "_"))
}

// IsLiteral reports whether the pattern matches only itself.
func (p Pattern) IsLiteral() bool { return !strings.Contains(string(p), "*") }

// Match reports whether name matches p. If name is itself a pattern, it reports whether p matches every name that it
// matches.
func (p Pattern) Match(name string) bool {
	prefix, rest, hasWildcard := strings.Cut(string(p), "*")
	if !hasWildcard {
		return prefix == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var literal string
		literal, rest, hasWildcard = strings.Cut(rest, "*")
		if !hasWildcard {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}

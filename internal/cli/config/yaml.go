package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These functions walk YAML nodes instead of decoding into structs, so that every error has a line number and a key,
// and no error quotes a value, which may be a secret.

// keyError is an error in the value of one key of the config file.
type keyError struct {
	line int
	key  string
	err  error
}

func (e *keyError) Error() string { return fmt.Sprintf("line %d: %q: %v", e.line, e.key, e.err) }

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// visitMapping calls visit for each entry of a mapping in file order, with every _ in the key replaced by -.
// It adds the line number and the key to an error.
func visitMapping(node *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return errors.New("expected a mapping, with lines of the form key: value")
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil {
		return err
	}
	keys := slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		return cmp.Or(entries[a].Line-entries[b].Line, entries[a].Column-entries[b].Column)
	})
	seen := map[string]bool{}
	for _, key := range keys {
		value := entries[key]
		normalizedKey := strings.ReplaceAll(key, "_", "-")
		if seen[normalizedKey] {
			return &keyError{value.Line, key, errors.New("duplicate key")}
		}
		seen[normalizedKey] = true
		err := visit(normalizedKey, resolveAlias(&value))
		if _, hasLocation := errors.AsType[*keyError](err); hasLocation {
			return err
		}
		if err != nil {
			// Without a space after the colon, {secret:value} is one key that includes the secret.
			key, _, _ = strings.Cut(key, ":")
			return &keyError{value.Line, key, err}
		}
	}
	return nil
}

// readMappingList appends one item to list for each mapping of a sequence, calling readKey for each of its keys.
func readMappingList[T any](node *yaml.Node, list *[]T, readKey func(*T, string, *yaml.Node) error) error {
	return visitSequence(node, func(mapping *yaml.Node) error {
		var item T
		err := visitMapping(mapping, func(key string, value *yaml.Node) error { return readKey(&item, key, value) })
		*list = append(*list, item)
		return err
	})
}

func visitSequence(node *yaml.Node, visit func(item *yaml.Node) error) error {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return errors.New("expected a list, with each item after a dash")
	}
	for _, item := range node.Content {
		if err := visit(resolveAlias(item)); err != nil {
			return err
		}
	}
	return nil
}

func readScalar(node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", errors.New("expected a single value")
	}
	if node.Style&yaml.TaggedStyle != 0 || node.Anchor != "" && node.Value == "" {
		return "", errors.New("YAML reads a leading ! as a tag and a leading & as an anchor: put the value in quotes")
	}
	if isNull(node) {
		return "", nil
	}
	return node.Value, nil
}

// readStrings reads a sequence of scalars, or one scalar as a list of length 1.
func readStrings(node *yaml.Node) (items []string, err error) {
	if node.Kind == yaml.ScalarNode && !isNull(node) {
		text, err := readScalar(node)
		return []string{text}, err
	}
	err = visitSequence(node, func(item *yaml.Node) error {
		text, err := readScalar(item)
		items = append(items, text)
		return err
	})
	return items, err
}

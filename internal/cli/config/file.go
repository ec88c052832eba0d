package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// readFile sets the flags that are still unset from the config file, and reads its topics, tokens and rules.
func (l *Loader) readFile() error {
	content, err := os.ReadFile(l.configPath)
	if err != nil {
		return fmt.Errorf("config: %w", errors.Unwrap(err))
	}

	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	err = decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return describeSyntaxError(err, content)
	}
	for {
		var nextDocument any
		err := decoder.Decode(&nextDocument)
		if errors.Is(err, io.EOF) {
			return visitMapping(document.Content[0], l.readTopLevelKey)
		}
		if err != nil || nextDocument != nil {
			return errors.New("the file has more than one YAML document: remove the --- between them")
		}
	}
}

// describeSyntaxError adds the likely cause to the YAML parser's error for content.
func describeSyntaxError(err error, content []byte) error {
	if strings.Contains(err.Error(), "unknown anchor") {
		// The parser's message would quote the value, which may be a secret.
		return errors.New("a value starts with * but is not a YAML alias: put it in quotes")
	}
	if before, _, found := bytes.Cut(content, []byte("\u00a0")); found {
		lineNumber := bytes.Count(before, []byte("\n")) + 1
		return fmt.Errorf("%w: line %d has a no-break space (U+00A0), which is not YAML white space", err, lineNumber)
	}
	return fmt.Errorf("%w: indent with spaces, not tabs, and quote a value that starts with a symbol", err)
}

func (l *Loader) readTopLevelKey(key string, value *yaml.Node) error {
	switch key {
	case "topics":
		return readMappingList(value, &l.config.Topics, readTopicKey)
	case "tokens":
		return readMappingList(value, &l.config.Security.Tokens, readTokenKey)
	case "rules":
		return readMappingList(value, &l.config.Security.Rules, readRuleKey)
	}
	flag := l.flags.Lookup(key)
	if flag == nil || flag.Name == "config" {
		return errors.New("unknown setting: see leat serve --help")
	}
	if flag.Changed || isNull(value) {
		return nil
	}
	if list, ok := flag.Value.(pflag.SliceValue); ok && value.Kind == yaml.SequenceNode {
		items, err := readStrings(value)
		if err != nil {
			return err
		}
		return list.Replace(items)
	}
	return setFlagFromNode(flag, value)
}

func setFlagFromNode(flag *pflag.Flag, value *yaml.Node) error {
	text, err := readScalar(value)
	if err != nil {
		return err
	}
	return SetFlag(flag, text)
}

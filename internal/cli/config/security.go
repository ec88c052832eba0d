package config

import (
	"errors"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/leatmq/leat/server"
)

func readTokenKey(token *server.Token, key string, value *yaml.Node) (err error) {
	fields := map[string]*string{"name": &token.Name, "secret": &token.Secret, "file": &token.File}
	field, ok := fields[key]
	if !ok {
		return errors.New("unknown key: a token has name, and secret or file")
	}
	*field, err = readScalar(value)
	return err
}

func readRuleKey(rule *server.Rule, key string, value *yaml.Node) (err error) {
	lists := map[string]*[]string{
		"callers":   &rule.Callers,
		"inspect":   &rule.Inspect,
		"publish":   &rule.Publish,
		"subscribe": &rule.Subscribe,
		"admin":     &rule.Admin,
	}
	if list, ok := lists[key]; ok {
		*list, err = readStrings(value)
		return err
	}
	limitFlags := pflag.NewFlagSet("rule", pflag.ContinueOnError)
	defineLimitFlags(limitFlags, &rule.Limits)
	if flag := limitFlags.Lookup(key); flag != nil {
		return setFlagFromNode(flag, value)
	}
	return errors.New("unknown key: a rule has callers, inspect, publish, subscribe, admin, " +
		"publish-rate and max-streams")
}

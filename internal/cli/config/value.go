package config

import (
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/leatmq/leat/internal/cli/parse"
)

// SetFlag sets flag from an environment variable or the config file. It marks the flag as changed, so that a source
// of lower precedence does not overwrite it. Errors do not quote the value of a string flag, which may be a secret.
func SetFlag(flag *pflag.Flag, text string) error {
	flag.Changed = true
	var err error
	switch flag.Value.Type() {
	case "bool":
		err = setParsedValue(flag, text, parse.Bool)
	case "int":
		err = setParsedValue(flag, text, func(text string) (int64, error) { return parse.Int(text, strconv.IntSize) })
	case "duration", "size":
		err = flag.Value.Set(text)
	default:
		return flag.Value.Set(text)
	}
	if err != nil {
		return fmt.Errorf("%w, got %q", err, text)
	}
	return nil
}

// setParsedValue replaces pflag's syntax for a type, which rejects "yes" and reads 010 as 8, with parseValue.
func setParsedValue[T any](flag *pflag.Flag, text string, parseValue func(string) (T, error)) error {
	value, err := parseValue(text)
	if err != nil {
		return err
	}
	return flag.Value.Set(fmt.Sprint(value))
}

// sizeValue is a pflag.Value for a byte count with a unit.
type sizeValue int64

func (v *sizeValue) Set(text string) error {
	size, err := parse.Size(text)
	*v = sizeValue(size)
	return err
}

func (v *sizeValue) String() string { return humanize.IBytes(uint64(max(*v, 0))) }

func (*sizeValue) Type() string { return "size" }

// durationValue is a pflag.Value with the syntax of parse.Duration.
type durationValue time.Duration

func (v *durationValue) Set(text string) error {
	duration, err := parse.Duration(text)
	*v = durationValue(duration)
	return err
}

func (v *durationValue) String() string { return time.Duration(*v).String() }

func (*durationValue) Type() string { return "duration" }

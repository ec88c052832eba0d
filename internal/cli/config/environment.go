package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

// unrelatedVariables matches the LEAT_ variables of the client commands, of the tests, and of Kubernetes, which
// defines several for each Service whose name is leat or starts with leat-.
var unrelatedVariables = regexp.MustCompile(`^LEAT_(ADDR|TOKEN.*|TLS.*|TEST_.*|(.*_)?(PORT(_.*)?|SERVICE_HOST))$`)

// FormatVariableName returns the environment variable of a flag, such as LEAT_DATA_DIR for data-dir.
func FormatVariableName(flagName string) string {
	return "LEAT_" + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

// readEnvironment sets the flags that the command line did not set. It returns the unknown LEAT_ variables, which
// are not an error because other programs share the environment.
func (l *Loader) readEnvironment(environ []string) (unknownVariables []string, err error) {
	flagsByVariable := map[string]*pflag.Flag{}
	l.flags.VisitAll(func(flag *pflag.Flag) { flagsByVariable[FormatVariableName(flag.Name)] = flag })
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		flag := flagsByVariable[name]
		switch {
		case flag == nil:
			if strings.HasPrefix(name, "LEAT_") && !unrelatedVariables.MatchString(name) {
				unknownVariables = append(unknownVariables, name)
			}
		case !flag.Changed && value != "":
			if err := SetFlag(flag, value); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return unknownVariables, nil
}

// Package rapidseed fixes rapid's seed, so that a test that imports it generates the same cases on
// every run. The -rapid.seed flag overrides it. It imports no other package of this module.
package rapidseed

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flags
)

func init() { //nolint:gochecknoinits // it must run before the command line is parsed
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

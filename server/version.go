package server

import "runtime/debug"

const modulePath = "github.com/leatmq/leat"

// Version returns the version of leat that the Go toolchain recorded in this program.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == modulePath && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

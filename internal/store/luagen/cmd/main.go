// Command cmd runs luagen in the directory of package store. Its optional argument is the output directory.
package main

import (
	"cmp"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/leatmq/leat/internal/store/luagen"
)

func main() {
	flag.Parse()
	if err := generateFiles(cmp.Or(flag.Arg(0), ".")); err != nil {
		log.Fatal(err)
	}
}

func generateFiles(outputDirectory string) error {
	sources := os.DirFS("lua")
	library, err := luagen.Bundle(sources, nil)
	if err != nil {
		return err
	}
	goSource, err := luagen.GenerateGo(sources, library)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(outputDirectory, "library.gen.lua"), []byte(library.Source), 0o600),
		os.WriteFile(filepath.Join(outputDirectory, "library.gen.go"), goSource, 0o600),
	)
}

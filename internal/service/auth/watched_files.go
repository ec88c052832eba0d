package auth

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/leatmq/leat/internal/base/secretfile"
)

// watchedFiles is a value that is parsed from files, and parsed again when their contents change. It compares
// contents because Kubernetes replaces symbolic links, which modification times and file events do not show.
type watchedFiles[T any] struct {
	settingName string
	paths       []string
	parse       func(contents [][]byte) (*T, error)

	value    atomic.Pointer[T]
	contents [][]byte
}

func watchFiles[T any](
	settingName string, parse func(contents [][]byte) (*T, error), paths ...string,
) (*watchedFiles[T], error) {
	w := &watchedFiles[T]{settingName: settingName, paths: paths, parse: parse}
	_, err := w.reload()
	return w, err
}

// reload keeps the previous value if the files are invalid, as they are between the writes of a certificate and its
// key. It returns an error only once for the same contents.
func (w *watchedFiles[T]) reload() (changed bool, err error) {
	contents := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if contents[i], err = secretfile.ReadAll(path); err != nil {
			break
		}
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return false, nil
	}
	w.contents = contents
	var value *T
	if err == nil {
		value, err = w.parse(contents)
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", w.settingName, err)
	}
	w.value.Store(value)
	return true, nil
}

package luagen

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func newSources(structs string) fstest.MapFS {
	return fstest.MapFS{
		"structs.txt":       {Data: []byte(structs)},
		"lib/util.lua":      {Data: []byte("return 1\n")},
		"functions/get.lua": {Data: []byte("-- flags: no-writes\nreturn function() end\n")},
	}
}

func bundleWith(t *testing.T, path, source string) Library {
	t.Helper()
	library, err := Bundle(newSources(""), map[string]string{path: source})
	require.NoError(t, err)
	return library
}

func TestGeneratedFilesMatchSources(t *testing.T) {
	t.Parallel()
	sources := os.DirFS("../lua")
	library, err := Bundle(sources, nil)
	require.NoError(t, err)
	goSource, err := GenerateGo(sources, library)
	require.NoError(t, err)
	for path, expected := range map[string]string{
		"../library.gen.lua": library.Source,
		"../library.gen.go":  string(goSource),
	} {
		actual, err := os.ReadFile(path)
		require.NoError(t, err)
		isCurrent := expected == string(actual) // Equal would print both files.
		require.True(t, isCurrent, "%s is out of date: run go generate ./internal/store", path)
	}
}

func TestBundleNamesLibraryByCodeAndNotByComments(t *testing.T) {
	t.Parallel()
	original := bundleWith(t, "lib/util.lua", "return 1\n")
	require.Regexp(t, `^leat_[0-9a-f]{12}$`, original.Name)
	require.Equal(t, original, bundleWith(t, "lib/util.lua", "-- A comment.\n\nreturn 1\n"))
	require.NotEqual(t, original.Name, bundleWith(t, "lib/util.lua", "return 2\n").Name)
}

func TestBundleRegistersEachVariantWithItsFlags(t *testing.T) {
	t.Parallel()
	source := bundleWith(t, "functions/put.lua", "-- flags: allow-oom-variant\nreturn function() end\n").Source
	require.Contains(t, source, "register('get', 'functions/get', { 'no-writes' })")
	require.Contains(t, source, "register('put', 'functions/put', {  })")
	require.Contains(t, source, "register('put_allow_oom', 'functions/put', { 'allow-oom' })")
}

func TestBundleRejectsFunctionWithoutValidFlags(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"return 1\n", "-- flags: unknown\nreturn 1\n"} {
		_, err := Bundle(newSources(""), map[string]string{"functions/put.lua": source})
		require.ErrorContains(t, err, "functions/put.lua must start with", source)
	}
}

func TestBundleReportsLineOfMalformedStruct(t *testing.T) {
	t.Parallel()
	for structs, expected := range map[string]string{
		"  count u8\n":                    "structs.txt:1:",
		"# Comment\noptional\n":           "structs.txt:2:",
		"stored Log\n  count u8\n  bad\n": "structs.txt:3:",
	} {
		_, err := Bundle(newSources(structs), nil)
		require.ErrorContains(t, err, expected)
	}
}

func TestGenerateGoOmitsStoredStructs(t *testing.T) {
	t.Parallel()
	sources := newSources("stored Log\n  count f64\nargument Request\n  min_ttl u48\nresult Lease\n  batch_id text\n")
	source, err := GenerateGo(sources, Library{Name: "name"})
	require.NoError(t, err)
	require.Contains(t, string(source), "b = appendUint(b, uint64(w.MinTTL), 6)")
	require.Contains(t, string(source), "w.BatchID = r.readText()")
	require.NotContains(t, string(source), "wireLog")
}

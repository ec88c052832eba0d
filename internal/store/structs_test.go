package store

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/storecheck"
)

// structFunctions call the codecs of the stored struct args[1].
var structFunctions = map[string]string{
	"functions/encode_new.lua": `-- flags: no-writes
local Structs = require('structs')
return function(_, args)
  local value = Structs['new_' .. args[1]]()
  if args[2] then value.unknown_bytes = args[2] end
  return Structs['encode_' .. args[1]](value)
end
`,
	"functions/rewrite.lua": `-- flags: no-writes
local Structs = require('structs')
return function(_, args)
  return Structs['encode_' .. args[1]](Structs['decode_' .. args[1]](args[2]))
end
`,
	"functions/get_field.lua": `-- flags: no-writes
local Structs = require('structs')
return function(_, args)
  return tostring(Structs['decode_' .. args[1]](args[2])[args[3]])
end
`,
}

func TestStoredStructsAreCompatibleWithOtherVersions(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	require.NoError(t, storecheck.LoadLibrary(t.Context(), server.redis, "structs", structFunctions))
	call := func(function string, args ...any) string {
		result, err := server.client.FCall(t.Context(), "structs_"+function, nil, args...).Text()
		require.NoError(t, err, args)
		return result
	}
	text, err := os.ReadFile("lua/structs.txt")
	require.NoError(t, err)
	declarations := regexp.MustCompile(`(?m)^stored (\w+)\n((?:  .*\n)+)`).FindAllStringSubmatch(string(text), -1)
	require.Len(t, declarations, strings.Count(string(text), "\nstored "))
	require.NotEmpty(t, declarations)
	wordStart, optionalField := regexp.MustCompile(`\B[A-Z]`), regexp.MustCompile(`(?m)^  (\w+) \w+(?: = (\S+))?`)

	for _, declaration := range declarations {
		name := strings.ToLower(wordStart.ReplaceAllString(declaration[1], "_$0"))
		const futureField = "a field of a later version"
		requiredOnly, allFields := call("encode_new", name), call("encode_new", name, "")
		require.Equal(t, allFields+futureField, call("rewrite", name, allFields+futureField), name)

		_, optional, hasOptional := strings.Cut(declaration[2], "  optional\n")
		require.Equal(t, hasOptional, len(requiredOnly) < len(allFields), name)
		for _, field := range optionalField.FindAllStringSubmatch(optional, -1) {
			expected := "nil"
			if field[2] != "" {
				expected = strings.Trim(field[2], "'")
			}
			require.Equal(t, expected, call("get_field", name, requiredOnly, field[1]), "%s.%s", name, field[1])
		}
	}
}

func TestFunctionsKeepUnknownFieldsOfPartitionAndGroup(t *testing.T) {
	f := startFixture(t)
	f.populateAllStates() // Both states now include their optional fields.
	const futureField = "a field of a later version"
	before := map[string]string{}
	for _, key := range []string{f.partition.stateKey(), f.getGroupKey("state")} {
		before[key] = f.client.Get(f.ctx, key).Val() + futureField
		require.NoError(t, f.client.Set(f.ctx, key, before[key], 0).Err())
	}
	_, err := f.store.Purge(f.ctx, f.partition)
	require.NoError(t, err)
	for key, old := range before {
		actual := f.client.Get(f.ctx, key).Val()
		require.NotEqual(t, old, actual, key)
		require.True(t, strings.HasSuffix(actual, futureField), key)
	}
	f.requireInvariants()
}

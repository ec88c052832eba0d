package redisconn

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

func listLibraries(t *testing.T, conn *Conn) (namesByPrimary [][]string) {
	for _, n := range conn.slotMap.Load().primaries {
		names, err := n.listLibraries(t.Context(), "*")
		require.NoError(t, err)
		namesByPrimary = append(namesByPrimary, slices.Sorted(slices.Values(names)))
	}
	return namesByPrimary
}

func TestLoadLibraryAndDeleteLibrariesCoverEveryPrimary(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Cluster, Primaries: 2})
	conn := connect(t, r.URL(), defaultOptions)
	for _, name := range []string{"leat_new", "leat_old", "other", "other"} {
		library := NewLibrary(name, func() string {
			return fmt.Sprintf("#!lua name=%s\nredis.register_function('%[1]s', function() end)", name)
		})
		require.NoError(t, conn.LoadLibrary(t.Context(), library))
	}
	require.Equal(t, slices.Repeat([][]string{{"leat_new", "leat_old", "other"}}, 2), listLibraries(t, conn))
	isObsolete := func(name string) bool { return name != "leat_new" }
	require.NoError(t, conn.DeleteLibraries(t.Context(), "leat_*", isObsolete))
	require.Equal(t, slices.Repeat([][]string{{"leat_new", "other"}}, 2), listLibraries(t, conn))

	invalid := NewLibrary("invalid", func() string { return "#!lua name=invalid\n(" })
	require.ErrorContains(t, conn.LoadLibrary(t.Context(), invalid), "compiling")
}

func TestLoadLibraryPastMaxmemoryNeedsLoadedLibrary(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	conn := connect(t, r.URL(), defaultOptions)
	deleteKey := testLibrary.NewFunction("delete", 0)
	requireResult(t, conn, incr, "k", 1)
	require.NoError(t, r.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.NoError(t, conn.LoadLibrary(t.Context(), testLibrary))
	require.ErrorIs(t, tryCall(t, conn, incr, "k"), apierror.RedisFull)
	requireResult(t, conn, deleteKey, "k", 1)

	require.NoError(t, r.Client().FunctionFlush(t.Context()).Err())
	for _, err := range []error{conn.LoadLibrary(t.Context(), testLibrary), tryCall(t, conn, deleteKey, "k")} {
		require.ErrorIs(t, err, apierror.RedisFull)
		require.ErrorContains(t, err, "FUNCTION LOAD")
	}
}

func TestLoadLibraryReturnsACLCommandThatFixesPermissions(t *testing.T) {
	t.Parallel()
	const functionRules = "ACL SETUSER leat +fcall +function|load +function|list +function|delete"
	runOnTopologies(t, redistest.Topologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{
			Topology: topology, Primaries: 1, ACL: "~* +@all -fcall -function -cluster|nodes",
		})
		conn := connect(t, r.URL(), defaultOptions)
		err := conn.LoadLibrary(t.Context(), testLibrary)
		require.Error(t, err)
		_, command, _ := strings.Cut(err.Error(), "run: ")
		if topology == redistest.Cluster {
			require.Equal(t, functionRules+" +cluster|nodes", command)
		} else {
			require.Equal(t, functionRules, command)
		}
		rules := strings.Fields(command)[3:]
		require.NoError(t, r.Nodes()[0].Client().ACLSetUser(t.Context(), redistest.User, rules...).Err())
		require.NoError(t, conn.LoadLibrary(t.Context(), testLibrary))
		requireResult(t, conn, incr, "k", 1)
	})
}

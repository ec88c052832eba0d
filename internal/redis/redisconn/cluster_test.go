package redisconn

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNormalizeAddrCompletesHostAndBrackets(t *testing.T) {
	cases := map[string]string{":7": "seed:7", "::1:7": "[::1]:7", "[::1]:7": "[::1]:7", "h:7": "h:7"}
	for addr, expected := range cases {
		require.Equal(t, expected, normalizeAddr(addr, "seed:1"), addr)
	}
}

func TestParseClusterNodesListsFailedReplicasAndReplacedPrimaries(t *testing.T) {
	const healthy = `a 10.0.0.1:1@11,host-a myself,master - 0 0 1 connected 0-5000
b 10.0.0.2:2@12 slave,fail a 0 0 1 disconnected
c :0@0 slave,fail,noaddr a 0 0 1 disconnected
d 10.0.0.4:4@14 master - 0 0 2 connected 5001-9000
e 10.0.0.5:5@15 master,fail - 0 0 3 disconnected 9001-16383
f 10.0.0.6:6@16 master - 0 0 0 connected
`
	members := parseClusterNodes(healthy, "seed:1")
	require.Equal(t, []string{"10.0.0.2:2", "node c"}, members.getReplicaAddrs("a"))
	require.Empty(t, members.getReplicaAddrs("d"))

	members = parseClusterNodes(healthy+"g 10.0.0.7:7@17 master,fail - 0 0 1 disconnected\n", "seed:1")
	require.Equal(t, []string{"10.0.0.2:2", "node c"}, members.getReplicaAddrs("a"))
	require.Equal(t, []string{"10.0.0.7:7"}, members.getReplicaAddrs("d"))
}

package behaviour

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/server"
)

// startMaxMemoryHidingProxy starts a TCP proxy to redisAddr that renames the maxmemory fields of INFO replies, and
// returns its address.
func startMaxMemoryHidingProxy(t *testing.T, redisAddr string) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var goroutines sync.WaitGroup
	t.Cleanup(func() { // Runs after the brokers have stopped and closed their connections.
		_ = listener.Close()
		goroutines.Wait()
	})
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := new(net.Dialer).DialContext(context.Background(), "tcp", redisAddr)
			if !assert.NoError(t, err) {
				_ = client.Close()
				continue
			}
			goroutines.Go(func() {
				defer upstream.Close()
				_, _ = io.Copy(upstream, client)
			})
			goroutines.Go(func() {
				defer client.Close()
				copyHidingMaxMemory(client, upstream)
			})
		}
	})
	return listener.Addr().String()
}

// copyHidingMaxMemory copies replies line by line until either side fails. Every reply ends with a newline, so none
// is delayed. The replacement has the same length, so bulk string lengths remain valid.
func copyHidingMaxMemory(destination io.Writer, source io.Reader) {
	reader, writer := bufio.NewReader(source), bufio.NewWriter(destination)
	for {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		if bytes.HasPrefix(line, []byte("maxmemory:")) || bytes.HasPrefix(line, []byte("maxmemory_human:")) {
			copy(line, "redacted_")
		}
		_, _ = writer.Write(line) // Flush returns the error.
		if bytes.IndexByte(peekBuffered(reader), '\n') < 0 && writer.Flush() != nil {
			return
		}
	}
}

func peekBuffered(reader *bufio.Reader) []byte {
	buffered, _ := reader.Peek(reader.Buffered())
	return buffered
}

func TestPublishStopsAtMaxMemoryThatRedisDoesNotReport(t *testing.T) {
	t.Parallel()
	const maxMemory, messageSize = 32 * mib, 100 * kib
	for name, delay := range map[string]time.Duration{"immediate": 0, "delayed": longDelay} {
		t.Run(name, func(t *testing.T) {
			redis := redistest.Start(t, redistest.Options{
				Args: []string{"--maxmemory", strconv.Itoa(maxMemory)},
				ACL:  "~* &* +@all -config",
			})
			redisAddr := redis.Primaries()[0].Addr()
			proxyURL := strings.Replace(redis.URL(), redisAddr, startMaxMemoryHidingProxy(t, redisAddr), 1)
			cluster := startCluster(t, redis, func(c *server.Config) { c.Redis = proxyURL })
			tp := cluster.newTopicHandle(t).configure(packed.newConfig())
			g := tp.createGroup()

			expected := payloadsByID{}
			for {
				message := newIncompressibleMessage(messageSize)
				message.Delay = durationpb.New(delay)
				response, err := tryRPC(t, tp.nextBroker().Publish, tp.newPublishRequest(message))
				if err != nil {
					redisFull.requireMatch(t, err)
					break
				}
				expected[response.GetResults()[0].GetId()] = string(message.GetData())
				require.Less(t, len(expected)*messageSize, 2*maxMemory, "bytes accepted, maxmemory %d", maxMemory)
			}
			require.Greater(t, len(expected)*messageSize, maxMemory/3)
			cluster.requirePeakMemoryWithinLimit(t, maxMemory, "publishing")

			// A full Redis can be drained, and then accepts publishes again.
			if delay == 0 {
				g.consumeAll(5, expected)
			} else {
				require.Len(t, tp.cancel(slices.Collect(maps.Keys(expected)), nil), len(expected))
			}
			for range 10 {
				tp.publishWhenAccepted(newIncompressibleMessage(messageSize))
			}
		})
	}
}

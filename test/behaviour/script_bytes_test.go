package behaviour

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// aofReader reads the commands that Redis appends to its AOF. Redis wraps the writes of one script call in MULTI and
// EXEC, so the size of a transaction is the number of bytes that one call wrote.
type aofReader struct {
	t      *testing.T
	path   string
	offset int
}

func newAOFReader(t *testing.T, node *redistest.Node) *aofReader {
	t.Helper()
	config, err := node.Client().ConfigGet(t.Context(), "dir").Result()
	require.NoError(t, err)
	paths, err := filepath.Glob(filepath.Join(config["dir"], "appendonlydir", "*.incr.aof"))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	return &aofReader{t: t, path: paths[0]}
}

// readMaxTransactionSize returns the size in bytes of the largest transaction or single command appended since the
// previous call.
func (r *aofReader) readMaxTransactionSize() (maxSize int) {
	r.t.Helper()
	file, err := os.Open(r.path)
	require.NoError(r.t, err)
	defer file.Close()
	_, err = file.Seek(int64(r.offset), io.SeekStart)
	require.NoError(r.t, err)

	reader := bufio.NewReader(file)
	transactionSize, inTransaction := 0, false
	for {
		name, size, err := skipCommand(reader)
		if errors.Is(err, io.EOF) { // An incomplete transaction is read again by the next call.
			return maxSize
		}
		require.NoError(r.t, err)
		transactionSize += size
		inTransaction = name == "MULTI" || (inTransaction && name != "EXEC")
		if !inTransaction {
			maxSize = max(maxSize, transactionSize)
			r.offset += transactionSize
			transactionSize = 0
		}
	}
}

// skipCommand reads one RESP command, and returns its upper-case name and its encoded size.
func skipCommand(reader *bufio.Reader) (name string, size int, err error) {
	readLength := func() (int, error) {
		line, err := reader.ReadString('\n')
		if err != nil {
			return 0, err
		}
		size += len(line)
		return strconv.Atoi(strings.TrimSpace(line[1:]))
	}
	argumentCount, err := readLength()
	if err != nil {
		return "", 0, err
	}
	for i := range argumentCount {
		length, err := readLength()
		if err != nil {
			return "", 0, err
		}
		if i == 0 {
			argument, _ := reader.Peek(length) // Discard returns the error.
			name = strings.ToUpper(string(argument))
		}
		discardedCount, err := reader.Discard(length + len("\r\n"))
		if err != nil {
			return "", 0, err
		}
		size += discardedCount
	}
	return name, size, nil
}

func TestRedisCallsWriteBoundedBytes(t *testing.T) {
	t.Parallel()
	// The limit is that of one Publish request, which must be stored atomically.
	const maxBytesPerCall, messageCount = 16 * mib, 20
	redis := redistest.Start(t,
		redistest.Options{Args: []string{"--auto-aof-rewrite-percentage", "0", "--appendfsync", "no"}})
	cluster := startCluster(t, redis)
	aof := newAOFReader(t, redis.Primaries()[0])
	messages := newIncompressibleMessages(messageCount, mib)

	for _, variant := range layoutVariants {
		assertBounded := func(operation string) {
			t.Helper()
			size := aof.readMaxTransactionSize()
			assert.Positive(t, size, "%s, %s layout: bytes written", operation, variant.name)
			assert.LessOrEqual(t, size, maxBytesPerCall, "%s, %s layout: bytes written by one call", operation,
				variant.name)
		}
		tp := cluster.newTopicHandle(t).configure(variant.newConfig())
		g := tp.createGroup(minimalBackoff)
		tp.publishInBatches(4, messages)

		g.retryAfter(0, g.pull(messageCount)...)
		assertBounded("Nack with RETRY")
		g.nack(reject, g.pull(messageCount)...)
		assertBounded("Nack with REJECT of a retry")
		require.EqualValues(t, messageCount, g.redrive())
		assertBounded("RedriveDeadLetters")
		g.seek(earliest)
		assertBounded("SeekGroup")
		g.expireLeases(g.pull(messageCount)...)
		g.waitForCounts(groupCounts{ready: messageCount})
		assertBounded("lease expiry")
		g.consume(messageCount)
		g.seek(earliest)
		g.nack(reject, g.pull(messageCount)...)
		assertBounded("Nack with REJECT")
		tp.purge()

		dueTime := timestamppb.New(tp.getRedisTime().Add(time.Second))
		tp.publishInBatches(4, mapSlice(messages, func(m *pb.Message) *pb.Message {
			return &pb.Message{Data: m.GetData(), DeliverTime: dueTime}
		}))
		wait.UntilEqual(t, messageCount, tp.getStoredCount)
		assertBounded("promotion of delayed messages")
		tp.purge()

		list := tp.newSourceList(pushRight)
		for _, message := range messages {
			list.push(string(message.GetData()))
		}
		tp.configure(list.newTopicConfig())
		wait.UntilEqual(t, 0, list.getLength)
		assertBounded("source list transfer")
		tp.delete()
	}
}

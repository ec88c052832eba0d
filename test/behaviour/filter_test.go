package behaviour

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

const europeFilter = `attributes.region == "eu"`

func newRegionMessage(region, key, payload string) *pb.Message {
	return &pb.Message{Key: key, Text: payload, Attributes: map[string]string{"region": region}}
}

func TestFilterDeliversMatchingMessages(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		later := newRegionMessage("eu", "", "d")
		later.Delay, later.Priority = durationpb.New(shortDelay), low
		published := tp.publish(newRegionMessage("us", "vip-1", "a"), newRegionMessage("eu", "vip-1", "b"),
			newMessage("c"), later)
		for expression, expected := range map[string][]string{
			europeFilter:                             {"b", "d"},
			`attributes["region"] != "eu"`:           {"a"},
			`key.startsWith("vip-")`:                 {"a", "b"},
			`!("region" in attributes)`:              {"c"},
			`attributes.region == "us" || key == ""`: {"a", "c", "d"},
			"":                                       {"a", "b", "c", "d"},
		} {
			g := tp.createGroup(withFilter(expression))
			require.ElementsMatch(t, expected, getPayloads(g.consume(len(expected))), expression)
			wait.UntilEqual(t, 4, tp.getStoredCount)
			g.requireNoDelivery()
			g.waitForCounts(groupCounts{})
			require.EqualValues(t, len(expected), g.getStats().GetAcked(), expression)
			g.waitForState(published[2], pb.MessageState_MESSAGE_STATE_DONE)
		}
	})
}

func TestFilterErrorCreatesDeadLetter(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup(withFilter(`int(attributes.region) > 1`))
		tp.publish(newRegionMessage("not a number", "k", "odd"), newRegionMessage("2", "k", "fine"))
		g.ack(g.requireNextDelivery("fine", 1))
		g.waitForCounts(groupCounts{dead: 1})
		require.Equal(t, []string{"odd"}, getPayloads(g.listDeadDeliveries()))
		require.Contains(t, g.listDeadLetters()[0].GetReason(), "filter")

		g.configure(withFilter(""))
		tp.waitForConfigPropagation()
		g.redrive()
		g.requireNextDelivery("odd", 1)
	})
}

func TestConfigureGroupRejectsInvalidFilter(t *testing.T) {
	tp := newTopic(t)
	g := tp.createGroup(withFilter(europeFilter))
	nested := strings.Repeat("attributes.all(a, ", 6) + "true" + strings.Repeat(")", 6)
	for _, expression := range []string{`attributes.region ==`, `payload == "x"`, `key`, nested} {
		for _, name := range []string{g.name, "new"} {
			errorMessage := requireRPCError(t, invalidFilter, tp.nextBroker().ConfigureGroup,
				&pb.ConfigureGroupRequest{Topic: tp.name, Group: name, Config: withFilter(expression)})
			require.Contains(t, errorMessage, "filter")
		}
	}
	require.Len(t, tp.listGroups(), 1)
	require.Equal(t, europeFilter, g.describe().GetConfig().GetFilter())
}

func TestFilteredMessagesUseNoCreditAndAreTrimmed(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup(withFilter(europeFilter))
		tp.publishInBatches(500, newNumberedMessages(1000, withKeyCount(200)))
		tp.publish(newRegionMessage("eu", "key0", "matching"))
		matching := g.subscribeWithWindow(1).receive(1)
		require.Equal(t, []string{"matching"}, getPayloads(matching))
		g.ack(matching...)
		wait.UntilEqual(t, 0, tp.getStoredCount)
	}, noRetention)
}

package client_test

import (
	"testing"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/leattest"
)

func TestPublishWithRealBroker(t *testing.T) {
	c, err := client.Connect(leattest.Start(t).Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Publish(t.Context(), "orders", client.Message{Data: []byte("hello")}); err != nil {
		t.Fatal(err)
	}
}

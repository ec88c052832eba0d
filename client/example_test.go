package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func Example() {
	ctx := context.Background()

	c, err := client.Connect(addr) // such as "127.0.0.1:7450"
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	_, err = c.Publish(ctx, "greetings", client.Message{Data: []byte("hello")})
	if err != nil {
		panic(err)
	}

	// Without MaxMessages, Subscribe runs until ctx ends.
	err = c.Subscribe(ctx, "greetings", "printer", func(_ context.Context, m *client.Message) error {
		fmt.Println(string(m.Data))
		return nil
	}, client.MaxMessages(1))
	if err != nil {
		panic(err)
	}
	// Output: hello
}

func ExampleClient_PublishAsync() {
	for i := range 10_000 {
		c.PublishAsync(ctx, "clicks", client.Message{Key: fmt.Sprint("user-", i%100), Data: []byte("click")})
	}
	err := c.Flush(ctx) // waits for all of them, and returns the first error
	fmt.Println(err)
	// Output: <nil>
}

func ExampleClient_Publish_idempotencyKey() {
	payment := client.Message{Data: []byte("12.50"), IdempotencyKey: "invoice-81"}
	for range 2 {
		result, err := c.Publish(ctx, "payments", payment)
		fmt.Println(result.Duplicate, err)
	}
	// Output:
	// false <nil>
	// true <nil>
}

func ExampleClient_CancelKeys() {
	_, err := c.Publish(ctx, "reminders", client.Message{Key: "order-7", Delay: 30 * time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	cancelled, err := c.CancelKeys(ctx, "reminders", "order-7")
	fmt.Println(len(cancelled), err)
	// Output: 1 <nil>
}

func ExampleClient_Subscribe() {
	c.PublishAsync(ctx, "emails", client.Message{Key: "outbox", Data: []byte("ada@example.com")})
	c.PublishAsync(ctx, "emails", client.Message{Key: "outbox"})

	sendEmail := func(_ context.Context, m *client.Message) error {
		fmt.Printf("%q, attempt %d\n", m.Data, m.Attempt)
		switch {
		case len(m.Data) == 0:
			return client.Reject(errors.New("no address")) // becomes a dead letter immediately
		case m.Attempt == 1:
			return client.RetryAfter(100*time.Millisecond, errors.New("the mail server is busy"))
		default:
			return nil
		}
	}
	err := c.Subscribe(ctx, "emails", "sender", sendEmail, client.Concurrency(8), client.MaxMessages(3))
	fmt.Println(err)
	// Output:
	// "ada@example.com", attempt 1
	// "ada@example.com", attempt 2
	// "", attempt 1
	// <nil>
}

func ExampleClient_SubscribeBatch() {
	if _, err := c.PublishBatch(ctx, "readings", make([]client.Message, 250)); err != nil {
		log.Fatal(err)
	}

	rowCount := 0
	err := c.SubscribeBatch(ctx, "readings", "archive", 100, func(_ context.Context, batch []*client.Message) error {
		rowCount += len(batch) // one INSERT for all of them
		return nil
	}, client.MaxMessages(250))
	fmt.Println(rowCount, err)
	// Output: 250 <nil>
}

func ExampleClient_Follow() {
	events := []client.Message{{Data: []byte("login")}, {Data: []byte("logout")}}
	if _, err := c.PublishBatch(ctx, "audit", events); err != nil {
		log.Fatal(err)
	}

	for m, err := range c.Follow(ctx, "audit", client.MaxMessages(2)) {
		if errors.Is(err, client.ErrGap) {
			continue // the log was trimmed past this reader
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(m.Data)) // store m.Cursor to resume here with FromCursor
	}
	// Output:
	// login
	// logout
}

func ExampleClient_Listen() {
	broadcastOnReady := client.OnReady(func() {
		if err := c.Broadcast(ctx, "prices.gold", client.Message{Data: []byte("up")}); err != nil {
			log.Fatal(err)
		}
	})
	for m, err := range c.Listen(ctx, []string{"prices.*"}, broadcastOnReady) {
		if errors.Is(err, client.ErrGap) {
			continue // reload any state that the broadcasts update
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(m.Channel, string(m.Data))
		break
	}
	// Output: prices.gold up
}

func ExampleClient_Admin() {
	_, err := c.Admin().ConfigureGroup(ctx, &leatv1.ConfigureGroupRequest{
		Topic: "invoices", Group: "europe",
		Config: &leatv1.GroupConfig{Filter: new(`attributes.region == "eu"`), MaxAttempts: new(int32(3))},
	})
	if err != nil {
		log.Fatal(err)
	}
	for group, err := range c.Admin().Groups(ctx, &leatv1.ListGroupsRequest{Topic: "invoices"}) {
		fmt.Println(group.GetName(), group.GetConfig().GetMaxAttempts(), err)
	}
	// Output: europe 3 <nil>
}

func ExampleError() {
	_, err := c.Admin().GetTopic(ctx, &leatv1.GetTopicRequest{Topic: "missing"})
	fmt.Println(errors.Is(err, client.ErrNotFound))
	if rpcErr, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(rpcErr.Reason)
	}
	// Output:
	// true
	// ERROR_REASON_TOPIC_NOT_FOUND
}

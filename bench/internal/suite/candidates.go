package suite

import (
	"github.com/leatmq/leat/bench/internal/driver"
	"github.com/leatmq/leat/bench/internal/load"
)

// Peer names.
const (
	Leat      = "leat"     // built from the working tree
	Baseline  = "baseline" // Runner.BaselinePath
	JetStream = "JetStream"
	goRedis   = "go-redis"
	asynq     = "asynq"
)

var (
	leatStub        = Candidate{Peer: Leat, Open: driver.NewLeatOpener(nil)}
	leatSyncClient  = Candidate{Peer: Leat, Open: driver.NewLeatClientOpener(false)}
	leatAsyncClient = Candidate{Peer: Leat, Open: driver.NewLeatClientOpener(true)}
	leatChannel     = Candidate{Peer: Leat, Open: driver.OpenLeatChannel}

	jetStreamDefault = newJetStreamCandidate("default",
		driver.JetStreamConfig{NewPublisher: driver.NewConfirmedPublisher})
	jetStreamAsync = newJetStreamCandidate("async persist",
		driver.JetStreamConfig{NewPublisher: driver.NewConfirmedPublisher, AsyncPersist: true})
	jetStreamFast = newJetStreamCandidate("fast ingest, async persist",
		driver.JetStreamConfig{NewPublisher: driver.NewFastPublisher, AsyncPersist: true})
	jetStreamShared = newJetStreamCandidate("one stream, fast ingest, async persist",
		driver.JetStreamConfig{NewPublisher: driver.NewFastPublisher, AsyncPersist: true, SharedStream: true})

	redisPipeline     = Candidate{Peer: goRedis, Open: driver.NewRedisStreamOpener(false)}
	redisAutoPipeline = Candidate{Peer: goRedis, Open: driver.NewRedisStreamOpener(true)}
)

func newJetStreamCandidate(setting string, config driver.JetStreamConfig) Candidate {
	return Candidate{Peer: JetStream, Setting: setting, Open: config.Open}
}

func setSubscriberCount(count int) func(*load.Spec) {
	return func(spec *load.Spec) { spec.SubscriberCount = count }
}

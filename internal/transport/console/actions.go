package console

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"

	"github.com/leatmq/leat/internal/service"
)

// actionTarget identifies the topic, group or messages that an action applies to.
type actionTarget struct {
	Topic, Group string
	Selected     []string // dead letter ids, or ack tokens
	All          bool     // apply to every dead letter of the group
}

// An actionFunc applies an action to target, and returns the number of messages affected.
type actionFunc func(ctx context.Context, session *service.Session, target actionTarget) (messageCount int64, err error)

// An action is a state change that the user must confirm.
type action struct {
	Verb, Description string
	RequiresSelection bool   // the target must have Selected or All
	SourcePage        string // the page that has the action's button
	parentPage        string // the redirect target, if the action deletes the subject of SourcePage
	resultMessage     string // shown after success, with # replaced by the message count
	run               actionFunc
}

const homePage = "./"

var actions = map[string]action{
	"redrive": {
		Verb:              "Redrive",
		Description:       "They are delivered to this group again, from attempt 1. Other groups do not receive them.",
		RequiresSelection: true,
		SourcePage:        "dead",
		resultMessage:     "Dead letters redriven: #.",
		run:               redriveDeadLetters,
	},
	"delete-dead": {
		Verb:              "Delete",
		Description:       "They are deleted permanently, and can no longer be redriven.",
		RequiresSelection: true,
		SourcePage:        "dead",
		resultMessage:     "Dead letters deleted: #.",
		run:               deleteDeadLetters,
	},
	"release": {
		Verb: "Release",
		Description: "They are redelivered immediately, and the attempt is not counted. " +
			"A subscriber that is still processing one is not interrupted.",
		RequiresSelection: true,
		SourcePage:        "unsettled",
		resultMessage:     "Deliveries released: #.",
		run:               newNackAction(leatv1.NackAction_NACK_ACTION_RELEASE, ""),
	},
	"reject": {
		Verb:              "Reject",
		Description:       "They become dead letters, which unblocks their ordering keys. You can redrive them later.",
		RequiresSelection: true,
		SourcePage:        "unsettled",
		resultMessage:     "Deliveries rejected: #.",
		run:               newNackAction(leatv1.NackAction_NACK_ACTION_REJECT, "rejected in the console"),
	},
	"replay": {
		Verb:          "Replay",
		Description:   "The group receives every message that the topic retains, including acknowledged ones.",
		SourcePage:    "group",
		resultMessage: "The group is at the earliest retained message.",
		run:           newSeekAction(leatv1.Start_START_EARLIEST),
	},
	"skip": {
		Verb:          "Skip the backlog of",
		Description:   "The group discards every ready, in-flight and retrying message. Its dead letters are kept.",
		SourcePage:    "group",
		resultMessage: "The group is at the end of the log.",
		run:           newSeekAction(leatv1.Start_START_LATEST),
	},
	"delete-group": {
		Verb:          "Delete",
		Description:   "Its position in the log and its dead letters are deleted permanently, and its streams end.",
		SourcePage:    "group",
		parentPage:    "topic",
		resultMessage: "The group is deleted.",
		run:           deleteGroup,
	},
	"purge": {
		Verb: "Purge",
		Description: "Stored, scheduled and unsettled messages and dead letters are deleted permanently. " +
			"Groups and settings are kept.",
		SourcePage:    "topic",
		resultMessage: "Messages purged: #.",
		run:           purgeTopic,
	},
	"delete-topic": {
		Verb:          "Delete",
		Description:   "Its messages, groups and settings are deleted permanently, and its streams end.",
		SourcePage:    "topic",
		parentPage:    homePage,
		resultMessage: "The topic is deleted.",
		run:           deleteTopic,
	},
}

// runAction renders a confirmation page, or runs the action if the form has the field "confirmed".
func runAction(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	form := r.PostForm
	name := form.Get("action")
	requested, ok := actions[name]
	if !ok {
		return newFormError("unknown action %.100q", name)
	}
	if requested.SourcePage == "topic" {
		// The action affects the whole topic, so the confirmation page must not name one group.
		form.Del("group")
		r.Form.Del("group")
	}
	target := actionTarget{
		Topic:    form.Get("topic"),
		Group:    form.Get("group"),
		Selected: form["selected"],
		All:      form.Has("all"),
	}
	if requested.RequiresSelection && !target.All && len(target.Selected) == 0 {
		return newFormError("action %s requires at least 1 selected message, got 0", name)
	}
	if !form.Has("confirmed") {
		return renderPage(w, r, "confirm", struct {
			Name   string
			Action action
			Target actionTarget
		}{name, requested, target})
	}
	messageCount, err := requested.run(r.Context(), session, target)
	if err != nil {
		return err
	}
	page := requested.SourcePage
	query := url.Values{"done": {name}, "count": {strconv.FormatInt(messageCount, 10)}}
	if requested.parentPage != "" {
		page = requested.parentPage
	} else if target.Group != "" {
		query.Set("group", target.Group)
	}
	if page != homePage {
		query.Set("topic", target.Topic)
	}
	return redirectTo(w, page+"?"+query.Encode())
}

// formatActionResult returns the result message of the action that query names. The URL carries only
// the action's name and a count, so that a link cannot inject text into the page.
func formatActionResult(query url.Values) string {
	messageCount, _ := strconv.ParseInt(query.Get("count"), 10, 64)
	return strings.Replace(actions[query.Get("done")].resultMessage, "#", humanize.Comma(messageCount), 1)
}

func redriveDeadLetters(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
	response, err := session.RedriveDeadLetters(ctx, &leatv1.RedriveDeadLettersRequest{
		Topic: target.Topic, Group: target.Group, Ids: target.Selected, All: target.All,
	})
	return response.GetCount(), err
}

func deleteDeadLetters(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
	response, err := session.DeleteDeadLetters(ctx, &leatv1.DeleteDeadLettersRequest{
		Topic: target.Topic, Group: target.Group, Ids: target.Selected, All: target.All,
	})
	return response.GetCount(), err
}

func newNackAction(nackAction leatv1.NackAction, reason string) actionFunc {
	return func(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
		response, err := session.Nack(ctx, &leatv1.NackRequest{
			Topic: target.Topic, Group: target.Group, AckTokens: target.Selected, Action: nackAction, Reason: reason,
		})
		return int64(len(target.Selected) - len(response.GetStaleTokens())), err
	}
}

func newSeekAction(start leatv1.Start) actionFunc {
	return func(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
		_, err := session.SeekGroup(ctx, &leatv1.SeekGroupRequest{
			Topic: target.Topic, Group: target.Group, Start: start,
		})
		return 0, err
	}
}

func deleteGroup(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
	_, err := session.DeleteGroup(ctx, &leatv1.DeleteGroupRequest{Topic: target.Topic, Group: target.Group})
	return 0, err
}

func purgeTopic(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
	response, err := session.PurgeTopic(ctx, &leatv1.PurgeTopicRequest{Topic: target.Topic})
	return response.GetCount(), err
}

func deleteTopic(ctx context.Context, session *service.Session, target actionTarget) (int64, error) {
	_, err := session.DeleteTopic(ctx, &leatv1.DeleteTopicRequest{Topic: target.Topic})
	return 0, err
}

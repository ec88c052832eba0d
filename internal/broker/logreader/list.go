package logreader

import (
	"context"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/store"
)

// estimatedMessageBytes sizes the first read of a page.
const estimatedMessageBytes = 1 << 10

// List returns a page of up to pageSize messages of a topic.
func (r *Reader) List(
	ctx context.Context, req *leatv1.ListMessagesRequest, pageSize int,
) (*leatv1.ListMessagesResponse, error) {
	mode, scope := modeList, ident.NewScope(req.GetTopic(), "oldest first")
	if req.GetNewestFirst() {
		mode, scope = modeListBackwards, ident.NewScope(req.GetTopic(), "newest first")
	}
	cursor, ok := ident.ParseCursor(scope, req.GetPageToken())
	if !ok && req.GetPageToken() != "" {
		return nil, ident.ErrPageToken
	}
	response := new(leatv1.ListMessagesResponse)
	return response, r.catalog.WithTopic(ctx, req.GetTopic(), catalog.MustExist, func(topic *catalog.Topic) error {
		s := r.newScan(topic, cursor, mode)
		if cursor == nil {
			if err := s.seekToStart(ctx, store.NewStart(0, req.GetStartTime())); err != nil {
				return err
			}
		}
		page := frame.New(0, req.GetAsText(), 0)
		if err := s.fillPage(ctx, page, pageSize); err != nil {
			return err
		}
		response.Messages = page.Deliveries
		if !s.isAtEnd() {
			response.NextPageToken = s.cursor.Encode(scope)
		}
		return nil
	})
}

// fillPage adds up to pageSize messages to page. It continues past gaps, which a listing does not report.
func (s *scan) fillPage(ctx context.Context, page *frame.Frame, pageSize int) error {
	maxBytes := min(pageSize*estimatedMessageBytes, limits.FrameBytes)
	for {
		s.hasGap = false
		if err := s.fillFrame(ctx, page, pageSize, maxBytes); err != nil {
			return err
		}
		if s.hasGap {
			continue
		}
		if len(page.Deliveries) >= pageSize || maxBytes == limits.FrameBytes || s.isAtEnd() {
			return nil
		}
		maxBytes = limits.FrameBytes
	}
}

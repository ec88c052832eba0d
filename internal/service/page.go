package service

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/service/validation"
)

// nameTokenVersion is the first byte of a page token that contains a name.
const nameTokenVersion = "\x01"

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// parseNamePage parses a request whose page token comes from encodeNameToken. afterName is empty for the first page.
func parseNamePage(request pageRequest) (afterName string, pageSize int, err error) {
	if request.GetPageToken() != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
		name, hasVersion := strings.CutPrefix(string(decoded), nameTokenVersion)
		if err != nil || !hasVersion || name == "" {
			return "", 0, ident.ErrPageToken
		}
		afterName = name
	}
	pageSize, err = validation.PageSize(request.GetPageSize())
	return afterName, pageSize, err
}

// encodeNameToken returns the token of the page after lastName, or "" if lastName is empty.
func encodeNameToken(lastName string) string {
	if lastName == "" {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString([]byte(nameTokenVersion + lastName))
}

// parseNumberPage parses a request whose page token encodes numberCount numbers. They are 0 for the first page.
func parseNumberPage(
	request pageRequest, scope ident.Scope, numberCount int,
) (numbers []uint64, pageSize int, err error) {
	numbers = make([]uint64, numberCount)
	if request.GetPageToken() != "" {
		numbers, _ = scope.DecodeNumbers(request.GetPageToken())
		if len(numbers) != numberCount {
			return nil, 0, ident.ErrPageToken
		}
	}
	pageSize, err = validation.PageSize(request.GetPageSize())
	return numbers, pageSize, err
}

// describeAll calls describe for each item concurrently, and keeps their order. It omits items that have been
// deleted since they were listed.
func describeAll[Item, Description any](
	items []Item, describe func(Item) (*Description, error),
) ([]*Description, error) {
	descriptions := make([]*Description, len(items))
	indexes := make([]int, len(items))
	for i := range indexes {
		indexes[i] = i
	}
	err := parallel.ForEach(indexes, func(i int) (err error) {
		descriptions[i], err = describe(items[i])
		if catalog.IsNotFound(err) {
			return nil
		}
		return err
	})
	return slices.DeleteFunc(descriptions, func(description *Description) bool { return description == nil }), err
}

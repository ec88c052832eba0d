package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/leatmq/leat/internal/cli/parse"
)

// maxBufferedRows is the number of rows that are buffered to compute the column widths.
const maxBufferedRows = 1000

// table prints aligned columns, with control characters escaped.
type table struct {
	buffer   *bufio.Writer
	columns  *tabwriter.Writer
	rowCount int
}

func newTable(writer io.Writer) *table {
	buffer := bufio.NewWriter(writer)
	return &table{buffer: buffer, columns: tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
}

// addRow adds a row. flush returns any write error.
func (t *table) addRow(cells ...any) {
	texts := make([]string, len(cells))
	for i, value := range cells {
		texts[i] = escapeText(cmp.Or(formatCell(value), "-"))
	}
	_, _ = fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
	t.rowCount++
	if t.rowCount%maxBufferedRows == 0 {
		_ = t.columns.Flush()
	}
}

// addFieldRows adds a row for each singular field of messages, labelled with the field's flag name.
func (t *table) addFieldRows(messages ...proto.Message) {
	for _, message := range messages {
		for field, value := range iterateFields(message) {
			name := formatFlagName(field)
			switch {
			case field.IsList():
			case parse.IsSizeField(field):
				t.addRow(name, byteCount(value.Int()))
			case field.Enum() != nil:
				t.addRow(name, parse.FormatEnum(field.Enum(), value.Enum()))
			case field.Message() != nil:
				t.addRow(name, value.Message().Interface())
			default:
				t.addRow(name, value.Interface())
			}
		}
	}
}

func (t *table) flush() error { return cmp.Or(t.columns.Flush(), t.buffer.Flush()) }

// byteCount is a cell value that is formatted like "1.5 MiB".
type byteCount int64

func formatCell(value any) string {
	switch value := value.(type) {
	case byteCount:
		return humanize.IBytes(uint64(max(value, 0)))
	case *timestamppb.Timestamp:
		if value == nil {
			return ""
		}
		return value.AsTime().Local().Format("2006-01-02T15:04:05.000Z07:00")
	case *durationpb.Duration:
		if value == nil {
			return ""
		}
		return value.AsDuration().Round(time.Millisecond).String()
	case protoreflect.Enum:
		return parse.FormatEnum(value.Descriptor(), value.Number())
	default:
		return fmt.Sprint(value)
	}
}

// truncateText shortens text to the width of a table cell.
func truncateText(text string) string {
	const maxRunes = 60
	runeCount := 0
	for offset := range text {
		if runeCount == maxRunes {
			return text[:offset] + "…"
		}
		runeCount++
	}
	return text
}

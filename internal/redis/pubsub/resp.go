package pubsub

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// This file is the subset of RESP2 that a subscriber needs. The PubSub type of go-redis is not used because it reads
// a payload of any size into memory, and any Redis client can publish 512 MB.

const (
	// errorKind is the kind of an error reply.
	errorKind = "-"
	// maxPushElements is the length of a pmessage: kind, pattern, channel and payload.
	maxPushElements = 4
)

var errMalformedPush = errors.New("malformed RESP reply on a Pub/Sub connection")

// push is one reply or message on a Pub/Sub connection.
type push struct {
	kind         string // the first array element, the text of a simple string, or errorKind
	subscription string // the subscribed channel or pattern
	channel      string // the channel that the message was published to
	payload      []byte
	oversized    bool // an element larger than MaxPayloadBytes was discarded
	errorCode    string
	errorMessage string
}

func appendCommand(buffer []byte, args ...string) []byte {
	buffer = fmt.Appendf(buffer, "*%d\r\n", len(args))
	for _, arg := range args {
		buffer = fmt.Appendf(buffer, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return buffer
}

func readPush(reader *bufio.Reader) (push, error) {
	typeByte, text, err := readLine(reader)
	switch {
	case err != nil:
		return push{}, err
	case typeByte == '+':
		return push{kind: string(text)}, nil
	case typeByte == '-':
		code, message, _ := strings.Cut(string(text), " ")
		return push{kind: errorKind, errorCode: code, errorMessage: message}, nil
	}
	count, err := strconv.Atoi(string(text))
	if err != nil || typeByte != '*' || count < 1 || count > maxPushElements {
		return push{}, errMalformedPush
	}
	var result push
	var elements [maxPushElements][]byte
	for i := range count {
		var discarded bool
		elements[i], discarded, err = readElement(reader)
		if err != nil {
			return push{}, err
		}
		result.oversized = result.oversized || discarded
	}
	result.kind = string(elements[0])
	result.subscription = string(elements[1])
	result.channel = result.subscription
	if count == maxPushElements {
		result.channel = string(elements[2])
	}
	result.payload = elements[count-1]
	return result, nil
}

// readElement reads one array element. It returns nil for an integer, a null and a discarded string.
func readElement(reader *bufio.Reader) (element []byte, discarded bool, err error) {
	typeByte, text, err := readLine(reader)
	if err != nil || typeByte == ':' {
		return nil, false, err
	}
	size, err := strconv.Atoi(string(text))
	switch {
	case err != nil || typeByte != '$':
		return nil, false, errMalformedPush
	case size < 0:
		return nil, false, nil
	case size > MaxPayloadBytes:
		discarded = true
		_, err = reader.Discard(size)
	default:
		element = make([]byte, size)
		_, err = io.ReadFull(reader, element)
	}
	if err == nil {
		_, err = reader.Discard(len("\r\n"))
	}
	return element, discarded, err
}

// readLine returns the RESP type byte and the rest of the line, which is valid until the next read.
func readLine(reader *bufio.Reader) (typeByte byte, text []byte, err error) {
	line, err := reader.ReadSlice('\n')
	if err != nil {
		return 0, nil, err
	}
	return line[0], bytes.TrimRight(line[1:], "\r\n"), nil
}

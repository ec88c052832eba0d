package luagen

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

// The kinds of struct in structs.txt.
const (
	storedKind   = "stored"
	argumentKind = "argument"
	resultKind   = "result"
)

type structDeclaration struct {
	kind, name         string
	required, optional []field
}

type field struct {
	name, typeName string
	// length is the number of values, or 0 if the field is not a list.
	length int
	// defaultValue is a Lua expression. An optional field without one is nil when absent or zero.
	defaultValue string
}

type scalarType struct {
	luaFormat, luaZero, goType string
	// size is in bytes; 0 for text.
	size int
}

var scalarTypes = map[string]scalarType{
	"u8":   {"B", "0", "uint8", 1},
	"u32":  {"I4", "0", "uint32", 4},
	"u48":  {"I6", "0", "uint64", 6},
	"u56":  {"I7", "0", "uint64", 7},
	"i64":  {"i8", "0", "int64", 8},
	"f64":  {"d", "0", "", 8},
	"bool": {"B", "false", "bool", 1},
	"text": {"I4c0", "''", "string", 0},
}

var (
	structLine = regexp.MustCompile(`^(stored|argument|result) ([A-Z]\w*)$`)
	fieldLine  = regexp.MustCompile(`^([a-z_]+) (\w+)(?:\[(\d+)\])?(?: = (\S+))?$`)
	wordStart  = regexp.MustCompile(`\B[A-Z]`)
)

func readStructs(sources fs.FS) ([]*structDeclaration, error) {
	text, err := fs.ReadFile(sources, "structs.txt")
	if err != nil {
		return nil, err
	}
	var (
		structs []*structDeclaration
		fields  *[]field
	)
	for index, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		structMatch, fieldMatch := structLine.FindStringSubmatch(line), fieldLine.FindStringSubmatch(line)
		switch {
		case line == "":
		case structMatch != nil:
			structs = append(structs, &structDeclaration{kind: structMatch[1], name: structMatch[2]})
			fields = &structs[len(structs)-1].required
		case line == "optional" && fields != nil:
			fields = &structs[len(structs)-1].optional
		case fieldMatch != nil && fields != nil:
			length, _ := strconv.Atoi(fieldMatch[3]) // 0 if the field is not a list
			*fields = append(*fields, field{fieldMatch[1], fieldMatch[2], length, fieldMatch[4]})
		default:
			return nil, fmt.Errorf("structs.txt:%d: expected a struct or a field, got %q", index+1, line)
		}
	}
	return structs, nil
}

func toSnakeCase(name string) string { return strings.ToLower(wordStart.ReplaceAllString(name, "_$0")) }

func toCamelCase(name string) string {
	var camel strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		if word == "ttl" || word == "id" {
			word = strings.ToUpper(word)
		}
		camel.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return camel.String()
}

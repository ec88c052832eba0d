package luagen

import (
	"fmt"
	"strconv"
	"strings"
)

// luaLayout collects the Lua that packs and unpacks a sequence of fields with one call each.
type luaLayout struct {
	format string
	// prelude has the statements that encode nested structs.
	prelude string
	// packed are the arguments of struct.pack, and variables receive the results of struct.unpack.
	packed, variables []string
}

// addValue adds the value of the Lua expression source, and returns the expressions of its zero and decoded values.
func (l *luaLayout) addValue(source, typeName string) (zero, decoded string) {
	variable := "v" + strconv.Itoa(len(l.variables))
	l.variables = append(l.variables, variable)
	scalar, isScalar := scalarTypes[typeName]
	if !isScalar {
		nested := toSnakeCase(typeName)
		l.prelude += fmt.Sprintf("  local %s = %s and Structs.encode_%s(%[2]s) or ''\n", variable, source, nested)
		l.format += scalarTypes["text"].luaFormat
		l.packed = append(l.packed, "#"+variable, variable)
		return "false", fmt.Sprintf("%s ~= '' and Structs.decode_%s(%[1]s)", variable, nested)
	}
	l.format += scalar.luaFormat
	switch typeName {
	case "bool":
		l.packed = append(l.packed, source+" and 1 or 0")
		return scalar.luaZero, variable + " == 1"
	case "text":
		l.packed = append(l.packed, "#"+source, source)
	default:
		l.packed = append(l.packed, source)
	}
	return scalar.luaZero, variable
}

// addFields adds fields whose values are prefix and their name, and returns the constructor items for their zero and
// decoded values.
func (l *luaLayout) addFields(prefix string, fields []field) (zeroItems, decodedItems string) {
	for _, f := range fields {
		var zero, decoded string
		if f.length == 0 {
			zero, decoded = l.addValue(prefix+f.name, f.typeName)
		} else {
			for index := 1; index <= f.length; index++ {
				itemZero, itemDecoded := l.addValue(fmt.Sprintf("%s%s[%d]", prefix, f.name, index), f.typeName)
				zero += itemZero + ", "
				decoded += itemDecoded + ", "
			}
			zero, decoded = "{ "+zero+"}", "{ "+decoded+"}"
		}
		zeroItems += fmt.Sprintf("    %s = %s,\n", f.name, zero)
		decodedItems += fmt.Sprintf("    %s = %s,\n", f.name, decoded)
	}
	return zeroItems, decodedItems
}

func (l *luaLayout) formatPack() string {
	return fmt.Sprintf("pack('>%s', %s)", l.format, strings.Join(l.packed, ", "))
}

func generateLuaStructs(structs []*structDeclaration) string {
	var out strings.Builder
	out.WriteString("local pack, unpack_struct = struct.pack, struct.unpack\nlocal Structs = {}\n")
	for _, declaration := range structs {
		switch declaration.kind {
		case storedKind:
			writeStoredCodec(&out, declaration)
		case argumentKind:
			writeArgumentDecoder(&out, declaration)
		case resultKind:
			writeResultEncoder(&out, declaration)
		}
	}
	return out.String() + "return Structs\n"
}

func writeArgumentDecoder(out *strings.Builder, declaration *structDeclaration) {
	var layout luaLayout
	_, items := layout.addFields("", declaration.required)
	name, size := toSnakeCase(declaration.name), 0
	for _, f := range declaration.required {
		size += scalarTypes[f.typeName].size
	}
	if !strings.Contains(layout.format, "c0") {
		fmt.Fprintf(out, "Structs.%s_BYTES = %d\n", strings.ToUpper(name), size)
	}
	fmt.Fprintf(out, "function Structs.decode_%s(encoded, offset)\n", name)
	fmt.Fprintf(out, "  local %s = unpack_struct('>%s', encoded, offset)\n  return {\n%s  }\nend\n",
		strings.Join(layout.variables, ", "), layout.format, items)
}

// writeResultEncoder takes the fields as parameters, so that encoding allocates no table.
func writeResultEncoder(out *strings.Builder, declaration *structDeclaration) {
	var (
		layout     luaLayout
		parameters []string
	)
	layout.addFields("", declaration.required)
	for _, f := range declaration.required {
		parameters = append(parameters, f.name)
	}
	fmt.Fprintf(out, "function Structs.encode_%s(%s)\n  return %s\nend\n",
		toSnakeCase(declaration.name), strings.Join(parameters, ", "), layout.formatPack())
}

// writeStoredCodec omits the optional fields while all have their defaults, and keeps unknown trailing bytes.
func writeStoredCodec(out *strings.Builder, declaration *structDeclaration) {
	var (
		layout                  luaLayout
		defaults, optionalReads string
		nonDefaultTests         = []string{"r.unknown_bytes"}
	)
	name := toSnakeCase(declaration.name)
	zeroItems, decodedItems := layout.addFields("r.", declaration.required)
	required := layout
	for _, f := range declaration.optional {
		scalar, source, decoded := scalarTypes[f.typeName], "r."+f.name, "value"
		if f.typeName == "bool" {
			decoded = "value == 1"
		}
		if f.defaultValue != "" {
			defaults += fmt.Sprintf("    %s = %s,\n", f.name, f.defaultValue)
			nonDefaultTests = append(nonDefaultTests, source+" ~= "+f.defaultValue)
		} else {
			nonDefaultTests = append(nonDefaultTests, source)
			source = "(" + source + " or " + scalar.luaZero + ")"
			decoded = fmt.Sprintf("(%s) ~= %s and %[1]s or nil", decoded, scalar.luaZero)
		}
		layout.addValue(source, f.typeName)
		optionalReads += fmt.Sprintf("  value, offset = unpack_struct('>%s', encoded, offset)\n", scalar.luaFormat) +
			fmt.Sprintf("  r.%s = %s\n  if offset > #encoded then return r end\n", f.name, decoded)
	}

	fmt.Fprintf(out, "function Structs.new_%s()\n  return {\n%s%s  }\nend\n", name, zeroItems, defaults)
	fmt.Fprintf(out, "function Structs.encode_%s(r)\n%s", name, layout.prelude)
	fmt.Fprintf(out, "  if not (%s) then return %s end\n", strings.Join(nonDefaultTests, " or "), required.formatPack())
	fmt.Fprintf(out, "  local encoded = %s\n", layout.formatPack())
	out.WriteString("  return r.unknown_bytes and encoded .. r.unknown_bytes or encoded\nend\n")
	fmt.Fprintf(out, "function Structs.decode_%s(encoded)\n", name)
	fmt.Fprintf(out, "  local %s, offset = unpack_struct('>%s', encoded)\n",
		strings.Join(required.variables, ", "), required.format)
	fmt.Fprintf(out, "  local r = {\n%s%s  }\n  if offset > #encoded then return r end\n", decodedItems, defaults)
	if optionalReads != "" {
		out.WriteString("  local value\n" + optionalReads)
	}
	out.WriteString("  r.unknown_bytes = string.sub(encoded, offset)\n  return r\nend\n")
}

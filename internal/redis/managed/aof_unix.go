//go:build unix

package managed

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Redis's default names for the multi-part AOF.
const (
	aofDirName   = "appendonlydir"
	manifestName = "appendonly.aof.manifest"
)

var errMalformedAOF = errors.New("malformed command")

// repairAOF cuts off what a power failure can leave at the end of the AOF in aofPath: zero bytes, for
// blocks that were allocated but not written, and the incomplete command or transaction before them.
// It must run before Redis loads the AOF, because Redis rejects zeros between commands, and can accept
// them as part of the last command's value.
func repairAOF(aofPath string, logger *slog.Logger) error {
	names, err := listIncrementalFiles(aofPath)
	if err != nil {
		return err
	}
	// During a rewrite, the last write can be in the previous file.
	for _, name := range slices.Backward(names) {
		path := filepath.Join(aofPath, name)
		size, err := truncateTornTail(path, filepath.Dir(aofPath), logger)
		if err != nil {
			return fmt.Errorf("repair %s: %w", path, err)
		}
		if size > 0 {
			break
		}
	}
	return nil
}

// listIncrementalFiles returns the names of the manifest's incremental files, oldest first.
func listIncrementalFiles(aofPath string) (names []string, _ error) {
	manifest, err := os.ReadFile(filepath.Join(aofPath, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(manifest)) {
		var name, fileType string
		var sequence int
		_, err := fmt.Sscanf(line, "file %s seq %d type %s", &name, &sequence, &fileType)
		if err == nil && fileType == "i" && name == filepath.Base(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// truncateTornTail moves everything after the last complete write of the file at path to a new file in
// backupDir, and returns the remaining size. It does not parse a file that ends with CRLF.
func truncateTornTail(path, backupDir string, logger *slog.Logger) (int64, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return 0, err
	}
	suffix := make([]byte, min(size, 2))
	if _, err := file.ReadAt(suffix, size-int64(len(suffix))); err != nil || string(suffix) == "\r\n" {
		return size, err
	}

	dataSize, err := findTrailingZeros(file, size)
	if err != nil {
		return 0, err
	}
	validSize, err := findLastCompleteWrite(io.NewSectionReader(file, 0, dataSize))
	if errors.Is(err, errMalformedAOF) {
		return 0, fmt.Errorf("%w after offset %d: back up the data directory, and run redis-check-aof --fix on %s",
			err, validSize, manifestName)
	} else if err != nil {
		return 0, err
	}

	backupPath := filepath.Join(backupDir, "aof-tail-"+time.Now().UTC().Format("20060102T150405.000000000Z"))
	if err := writeFileDurably(backupPath, io.NewSectionReader(file, validSize, size-validSize)); err != nil {
		return 0, err
	}
	if err := errors.Join(file.Truncate(validSize), file.Sync()); err != nil {
		return 0, err
	}
	logger.Warn("removed an incomplete write from the end of the AOF", "file", path, "offset", validSize,
		"incomplete_bytes", dataSize-validSize, "zero_bytes", size-dataSize, "backup", backupPath)
	return validSize, nil
}

// findTrailingZeros returns the offset after the last non-zero byte in the first size bytes of file.
func findTrailingZeros(file io.ReaderAt, size int64) (int64, error) {
	buffer := make([]byte, 64<<10)
	for end := size; end > 0; {
		start := max(0, end-int64(len(buffer)))
		block := buffer[:end-start]
		if _, err := file.ReadAt(block, start); err != nil {
			return 0, err
		}
		if data := bytes.TrimRight(block, "\x00"); len(data) > 0 {
			return start + int64(len(data)), nil
		}
		end = start
	}
	return 0, nil
}

// findLastCompleteWrite returns the offset after the last complete command outside a transaction, or
// the last EXEC. It returns errMalformedAOF, with the offset so far, unless source is the prefix of a
// valid AOF.
func findLastCompleteWrite(source io.Reader) (offset int64, _ error) {
	reader := aofReader{source: bufio.NewReaderSize(source, 64<<10)}
	inTransaction := false
	for {
		name, err := reader.readCommand()
		if errors.Is(err, io.EOF) {
			return offset, nil
		} else if err != nil {
			return offset, err
		}
		switch strings.ToUpper(name) {
		case "MULTI":
			inTransaction = true
		case "EXEC":
			inTransaction = false
		}
		if !inTransaction {
			offset = reader.offset
		}
	}
}

// aofReader skips over the RESP commands of an AOF. Its methods return io.EOF if the input ends
// before or inside the element.
type aofReader struct {
	source *bufio.Reader
	offset int64
}

// readCommand consumes a command or an annotation. It returns the command's name if it has no
// arguments, as MULTI and EXEC do.
func (r *aofReader) readCommand() (name string, _ error) {
	if next, _ := r.source.Peek(1); string(next) == "#" {
		_, err := r.readLine('#')
		return "", err
	}
	elementCount, err := r.readLength('*')
	if err != nil {
		return "", err
	}
	for range elementCount {
		length, err := r.readLength('$')
		if err != nil {
			return "", err
		}
		if elementCount == 1 {
			element, _ := r.source.Peek(length)
			name = string(element)
		}
		discarded, err := r.source.Discard(length)
		r.offset += int64(discarded)
		if err != nil {
			return "", err
		}
		if rest, err := r.readLine('\r'); err != nil {
			return "", err
		} else if rest != "\n" {
			return "", errMalformedAOF
		}
	}
	return name, nil
}

func (r *aofReader) readLength(prefix byte) (int, error) {
	line, err := r.readLine(prefix)
	if err != nil {
		return 0, err
	}
	length, err := strconv.Atoi(strings.TrimSuffix(line, "\r\n"))
	if err != nil || length < 0 {
		return 0, errMalformedAOF
	}
	return length, nil
}

// readLine consumes a line that must start with prefix, and returns the rest, including the line ending.
func (r *aofReader) readLine(prefix byte) (string, error) {
	line, err := r.source.ReadSlice('\n')
	r.offset += int64(len(line))
	if len(line) > 0 && line[0] != prefix || errors.Is(err, bufio.ErrBufferFull) {
		return "", errMalformedAOF
	} else if err != nil {
		return "", err
	}
	return string(line[1:]), nil
}

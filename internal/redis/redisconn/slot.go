package redisconn

import "strings"

// Slots is the number of hash slots in a Cluster.
const Slots = 16384

// SlotRange is an inclusive range of hash slots.
type SlotRange struct{ First, Last int }

// Slot returns the Cluster hash slot of a key or sharded channel.
func Slot(key string) int {
	if _, rest, hasOpenBrace := strings.Cut(key, "{"); hasOpenBrace {
		if tag, _, hasCloseBrace := strings.Cut(rest, "}"); hasCloseBrace && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % Slots)
}

// crcTable is the lookup table of CRC-16/XMODEM. go-redis does not export its implementation.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

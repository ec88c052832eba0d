// Package soak tests a broker and Redis for resource leaks while streams, topics and other brokers
// are continuously created and removed. The test needs Linux and the build tag long.
package soak

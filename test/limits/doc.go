// Package limits tests a real broker, under a memory limit, with input at and above each documented
// limit and with overload. The tests need Linux and the build tag long.
package limits

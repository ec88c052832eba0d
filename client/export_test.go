package client

// Constants that the tests of package client_test use.
const (
	MaxBufferTime = maxBufferTime
	ValidationTTL = validationTTL
)

package apierror

import "errors"

// IsPermanent reports whether err is a storage failure that a retry cannot resolve: Internal (for example, a
// missing Redis ACL permission) or NewerFormat. A retry loop must stop on such an error and report it.
func IsPermanent(err error) bool {
	return errors.Is(err, Internal) || errors.Is(err, NewerFormat)
}

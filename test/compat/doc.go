// Package compat tests that the working tree still does what the last release's manual shows, and that it takes
// over what each release has stored. Run it with `make compat`.
package compat

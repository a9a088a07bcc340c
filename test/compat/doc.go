// Package compat tests that the working tree still does what the last release's manual shows, and that it takes
// over what each release has stored. Run it with `make compat`.
//
// The manual is the last release's `README.md` and `docs/`, without contributing.md and architecture.md. Additions pass, and
// messages may be reworded. What the manual does not show, such as a flag that only the chart passes, changes freely. These are
// compared:
//
//   - The CRDs; the chart's schema, which includes the config files'. It fails if the new schema does not clearly accept all that
//     the old one did, or a default has changed.
//   - The CLI's commands and flags; the other programs' flags that the manual names. It fails if one has gone, or has another
//     default.
//   - The JSON of the CLI and of `nodefit-plugin scan`. It fails if a field has gone, or a value or an exit code differs.
//   - The metrics, labels and annotations that the manual names. It fails if one has gone, or a metric has another type or other
//     labels.
//
// An accepted break covers every failing line that contains its report, and its step quotes the changelog. No program can tell
// whether a new CEL rule only loosens the old one. If yours does, put it in `reviewedRules` in `test/compat/crd_test.go`, with
// objects that the API server must accept and objects that it must still refuse.
//
// The tests of upgrades run a release's own programs, and then the working tree's on what the release left behind. They assert on
// behaviour, so a stored format may change if it comes with a migration.
//
//   - `TestUpgrade`, from 0.1.0 and 0.2.0, on the test cluster. The release stores policies, and holders through links; 0.2.0 also
//     through CDI, through claims, and of policies that were edited since. The working tree must restart no pod, and let the Node
//     lose no key. Each container must restart with its device, and no other pod may get it: with the plugin alone, after its
//     restart, with the companion, and after a replug.
//   - `TestUpgradedSetup...`, on a fake host. The release stores a HostSetup and its record. The working tree must restore the
//     host, and apply the HostSetup again after a reboot.
//   - `TestUpgradedController...`, on an API server. The release stores the annotations that track a rule's output, and a brake
//     that is on. The working tree must keep the output until the brake is released, and then remove it.
//
// To cover another kind of device, add it to `holdingsOf` in `test/compat/holdings_test.go`.
package compat

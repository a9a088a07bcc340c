#!/usr/bin/env bash
# Builds a release's files into dist/. Run it through `make dist`, which sets the variables below.
# The arguments are the command that builds the image and the chart.
set -euo pipefail
: "${VERSION:?}" "${BUILD_FLAGS:?}" "${LDFLAGS:?}" "${HELM:?}" "${RELEASE_URL?}" "${SOURCE_URL?}" "${CLI_PLATFORMS?}" "${PLUGIN_PLATFORMS?}"
read -ra build_flags <<<"$BUILD_FLAGS"

rm -rf dist
mkdir dist
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Both take a program and a platform, such as linux/arm64.
executable() { [[ $2 == windows/* ]] && echo "$1.exe" || echo "$1"; }
archive() { echo "$1_${VERSION}_${2/\//_}.tar.gz"; }

# pack PROGRAM PLATFORM [FILE...] builds an archive whose bytes depend on nothing but its sources and the Go release.
pack() {
  local program=$1 platform=$2 dir
  shift 2
  echo "dist/$(archive "$program" "$platform")"
  dir=$(mktemp -d -p "$stage")
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} GOAMD64=v1 GOARM64=v8.0 GOARM=7 go build "${build_flags[@]}" -ldflags "$LDFLAGS" \
    -o "$dir/$(executable "$program" "$platform")" "./cmd/$program"
  cp README.md "$@" "$dir"
  (cd "$dir" && LC_ALL=C && tar --create --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime=2000-01-01T00:00Z -- *) |
    gzip --no-name >"dist/$(archive "$program" "$platform")"
}

krew_manifest() {
  cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nodefit
spec:
  version: v$VERSION
  homepage: "$SOURCE_URL"
  shortDescription: Inspect node devices, features and rules
  description: |
    Shows which devices and labels nodefit has given each node and why,
    and what a change of rules would do before it is made.
  platforms:
END
  for platform in $CLI_PLATFORMS; do
    file=$(archive kubectl-nodefit "$platform")
    cat <<END
    - selector:
        matchLabels: {os: ${platform%/*}, arch: ${platform#*/}}
      uri: ${RELEASE_URL:+$RELEASE_URL/}$file
      sha256: "$(sha256sum "dist/$file" | cut -d ' ' -f 1)"
      bin: $(executable kubectl-nodefit "$platform")
END
  done
}

"$@" --files=dist
for platform in $CLI_PLATFORMS; do pack kubectl-nodefit "$platform"; done
for platform in $PLUGIN_PLATFORMS; do pack nodefit-plugin "$platform" deployment/systemd/nodefit-plugin.service; done
for platform in $PLUGIN_PLATFORMS; do pack nodefit-setup "$platform" deployment/systemd/nodefit-setup.service; done
krew_manifest >dist/nodefit.krew.yaml
deployment/render.sh "$HELM" "dist/nodefit-$VERSION.tgz" >dist/nodefit.yaml

(cd dist && sha256sum -- *) >"$stage/SHA256SUMS"
mv "$stage/SHA256SUMS" dist/

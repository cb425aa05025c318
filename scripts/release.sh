#!/usr/bin/env bash
# Builds the release archives of the callstead command, and their checksums:
#
#   scripts/release.sh v1.2.3 [OS/ARCH...]
#
# They go to dist/, or to the folder that $DIST names.
set -euo pipefail

fail() {
	echo "release.sh: $*" >&2
	exit 2
}

version=${1:-}
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] ||
	fail "\"$version\" is not a version: run scripts/release.sh v1.2.3 [OS/ARCH...]"
shift
(($#)) || set -- {linux,darwin,windows}/{amd64,arm64}

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$root"

# The program must not claim to be a release that it is not.
stamp=$version
if [[ $(git rev-parse -q --verify "refs/tags/$version^{commit}") != "$(git rev-parse HEAD)" || -n $(git status --porcelain) ]]; then
	stamp+=+$(git describe --always --dirty --exclude '*')
	echo "release.sh: this is not a clean checkout of the tag $version, so the program will say $stamp" >&2
fi

archives=()
for target; do
	os=${target%/*} arch=${target#*/}
	name=callstead_${version#v}_${os}_$arch
	mkdir "$stage/$name"
	cp -R LICENSE README.md docs "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$stage/$name/" \
		-ldflags "-s -w -X github.com/callstead/callstead/cli.version=$stamp" ./cmd/callstead
	if [[ $os == windows ]]; then
		archive=$name.zip
		# Git writes the zip file, so that no zip program is needed.
		(cd "$stage" && git init -q && git add -f "$name" && git archive -o "$dist/$archive" "$(git write-tree)" "$name")
	else
		archive=$name.tar.gz
		tar -C "$stage" -czf "$dist/$archive" "$name"
	fi
	archives+=("$archive")
	echo "$dist/$archive"
done

cd "$dist"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" "${archives[@]}" >"callstead_${version#v}_checksums.txt"

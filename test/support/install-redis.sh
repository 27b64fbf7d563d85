#!/bin/sh
# Installs the system's Redis package where no redis-server is on PATH.
set -eu
command -v redis-server >/dev/null && exit 0

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
announce() { echo "The tests need redis-server, which is not on PATH. Installing it with $1."; }

if has apt-get; then
  announce apt-get
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server
elif has brew; then
  announce brew
  brew install redis
elif has dnf; then
  announce dnf
  as_root dnf install -y redis
elif has apk; then
  announce apk
  as_root apk add redis
else
  echo 'Found none of apt-get, brew, dnf and apk. Put redis-server on PATH and run this again.' >&2
  exit 1
fi

#!/bin/sh
# Installs the system's packages for Redis, PostgreSQL and PgBouncer, where they are missing.
set -eu
# Debian keeps PgBouncer and PostgreSQL's server out of a user's PATH. The tests look there too.
PATH="$PATH:/usr/sbin"
for folder in /usr/lib/postgresql/*/bin; do PATH="$PATH:$folder"; done

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Takes this system's package names for Redis and PostgreSQL, and prints those that are missing.
missing() {
  has redis-server || printf '%s ' "$1"
  has postgres || printf '%s ' "$2"
  has pgbouncer || printf 'pgbouncer '
}

programs=$(missing redis-server postgres)
[ -z "$programs" ] && exit 0
echo "The tests need these programs, so they will be installed: $programs"

if has apt-get; then
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(missing redis-server postgresql)
elif has brew; then
  brew install $(missing redis postgresql)
  # Homebrew does not put a versioned formula on PATH by itself.
  has postgres || brew link postgresql
elif has dnf; then
  as_root dnf install -y $(missing redis postgresql-server)
elif has apk; then
  as_root apk add $(missing redis postgresql)
else
  echo 'Found none of apt-get, brew, dnf and apk. Put those on PATH and run this again.' >&2
  exit 1
fi

# Sourced, from the top of the checkout, by the scripts that need real servers.
# Installs what is missing. Tests start the servers themselves, on loopback.

export INTERLOCK_TOOLS=${INTERLOCK_TOOLS:-$HOME/.cache/interlock}
export INTERLOCK_TEST_SERVERS=required

# Each Debian package, with a program or file that shows it is there.
missing=()
while read -r package evidence; do
  command -v "$evidence" >/dev/null || compgen -G "$evidence" >/dev/null ||
    [ -e "/usr/sbin/$evidence" ] || missing+=("$package")
done <<'LIST'
gcc gcc
procps ps
redis-server redis-server
zookeeper /usr/share/java/zookeeper.jar
default-jdk-headless javac
libcurator-recipes-java /usr/share/java/curator-recipes.jar
etcd-client etcdctl
mariadb-server mariadbd
postgresql /usr/lib/postgresql/*/bin/postgres
pgbouncer pgbouncer
LIST

if [ ${#missing[@]} -gt 0 ]; then
  if ! command -v apt-get >/dev/null; then
    echo "The tests need what these Debian packages provide: ${missing[*]}" >&2
    echo "Install them, or run 'go test ./...', which skips the servers that are missing." >&2
    exit 1
  fi
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

# Debian has no MySQL 8.
if [ ! -x "$INTERLOCK_TOOLS/mysql/bin/mysqld" ]; then
  if command -v micromamba >/dev/null; then
    echo "Installing MySQL 8.4 in $INTERLOCK_TOOLS/mysql" >&2
    micromamba create -y -q -p "$INTERLOCK_TOOLS/mysql" --override-channels -c conda-forge mysql-server=8.4
  elif [ -n "${CI:-}" ]; then
    echo "CI needs micromamba, to install MySQL 8.4." >&2
    exit 1
  else
    echo "micromamba is not installed, so the mysql backend is tested on MariaDB alone." >&2
    export INTERLOCK_TEST_MYSQL=mariadb-only
  fi
fi

# Debian's etcd 3.4 lacks a lease fix that the tests depend on.
go -C tools/etcd build -o "$INTERLOCK_TOOLS/bin/etcd" .

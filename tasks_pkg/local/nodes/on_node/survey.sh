# Describes an account, and changes nothing: `sh survey.sh FOLDER_NAME PYTHON_VERSION BUILD`.
[ $# = 3 ] || exit 0 # A login that starts a shell of its own has dropped our command.
fact() { printf 'jobyard-fact: %s=%s\n' "$1" "$2"; }

folder=$HOME/.jobyard/$1
fact folder "$folder"
fact system "$(uname -s)"
fact machine "$(uname -m)"
fact glibc "$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d ' ' -f 2)"
existing=$HOME/.jobyard
[ -d "$existing" ] || existing=$HOME
fact free_kb "$(df -Pk "$existing" 2>/dev/null | awk 'NR == 2 { print $4 }')"

build=$folder/install/builds/$3
if [ -f "$build/finished" ] &&
  "$build/bin/python" -I -c 'import workers.celery_app' </dev/null >/dev/null 2>&1; then
  fact is_installed yes
fi

# A virtualenv that the login activates may be deleted, so this takes the Python behind it.
test='
import ctypes, os, ssl, sys, zlib
assert "%d.%d" % sys.version_info[:2] == sys.argv[1] and sys.implementation.name == "cpython"
print(os.path.realpath(sys.executable))'
for python in "$folder/install/python$2/bin/python" "python$2" python3; do
  if found=$("$python" -I -c "$test" "$2" </dev/null 2>/dev/null); then
    fact python "$found"
    break
  fi
done
